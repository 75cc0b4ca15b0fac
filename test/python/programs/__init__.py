"""JAX programs with their right answers. Each module's CASES is a list of `harness.Case`."""


def named(cases, *names):
    by_name = {case.name: case for case in cases}
    return [by_name[name] for name in names]
