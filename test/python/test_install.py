"""utils/install.sh, with stand-ins for every program that would change the machine or use the network."""

import re
import shutil

import pytest

from tools import ROOT, run

STAND_INS = {
    "id": 'echo "${USER_ID:-0}"',
    "dpkg-query": '[[ " $MISSING " == *" $4 "* ]] || echo installed',
    "apt-cache": 'echo "  Candidate: ${CANDIDATE:-1:22.1.8}"',
    "apt-get": 'echo "apt-get $*" >> "$LOG"',
    "sudo": 'echo sudo >> "$LOG"; "$@"',
    "curl": 'echo key; exit "${CURL_STATUS:-0}"',
    "tee": 'echo "write $1: $(cat)" >> "$LOG"',
}


@pytest.fixture
def install(tmp_path):
    """Runs the installer; gives what it did, and its errors."""
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    for name in ("bash", "cat", "dirname", "env"):
        (tmp_path / name).symlink_to(shutil.which(name))
    log = tmp_path / "log"
    log.touch()

    def call(group="build", status=0, **variables):
        environment = {"PATH": str(tmp_path), "LOG": str(log), "VERSION_CODENAME": "any", **variables}
        errors = run(ROOT / "utils/install.sh", group, env=environment, status=status).stderr
        return log.read_text(), errors

    return call


def test_nothing_missing(install):
    assert install() == ("", "")


def test_installs_only_what_is_missing(install):
    log, _ = install(MISSING="cmake libmlir-22-dev")
    assert log.endswith("--no-install-recommends cmake libmlir-22-dev\n")
    assert "sudo" not in log
    assert "write" not in log


def test_uses_sudo_unless_root(install):
    assert "sudo\napt-get install" in install(MISSING="cmake", USER_ID="1000")[0]


def test_mlir_dir_leaves_out_llvm(install):
    assert install(MISSING="clang-22 libmlir-22-dev", MLIR_DIR="/opt/mlir")[0] == ""


def test_adds_an_archive_when_the_release_lacks_llvm(install):
    log, _ = install(MISSING="libmlir-22-dev", CANDIDATE="(none)")
    assert "write /etc/apt/sources.list.d/llvm-22.list: deb [signed-by=" in log
    assert log.endswith(" libmlir-22-dev\n")


def test_adds_no_archive_that_does_not_exist(install):
    log, errors = install(status=1, MISSING="libmlir-22-dev", CANDIDATE="(none)", CURL_STATUS="22")
    assert "write" not in log
    assert "set MLIR_DIR" in errors


def test_without_apt(install, tmp_path):
    (tmp_path / "apt-get").unlink()
    assert "no apt" in install(status=1)[1]
    assert install(MLIR_DIR="/opt/mlir") == ("", "")


CONDA = """#!/usr/bin/env bash
echo "${0##*/} $*" >> "$LOG"
exit "${CONDA_STATUS:-0}"
"""


@pytest.fixture
def install_vulkan(install, tmp_path):
    """Runs the installer for `make test`, with the Python packages in place and those clients of conda."""
    for name in ("cmp", "cp", "grep", "ln", "mkdir", "rm"):
        (tmp_path / name).symlink_to(shutil.which(name))
    venv = tmp_path / "venv"
    (venv / "bin").mkdir(parents=True)
    for group in ("test", "conda"):
        shutil.copy(ROOT / f"utils/requirements/{group}.txt", venv / f"luminal-{group}.txt")

    def call(*clients, **options):
        for path in [venv / "bin/python", *(tmp_path / client for client in clients)]:
            path.write_text(CONDA)
            path.chmod(0o755)
        return install("test", VENV=str(venv), **options)

    return call


def test_vulkan_is_installed_once(install_vulkan):
    log, _ = install_vulkan("conda", "micromamba")
    assert log.startswith("micromamba create")
    assert " mesa-lavapipe=" in log
    assert " cuda-nvdisasm=" in log
    assert install_vulkan()[0] == log


def test_vulkan_without_conda(install_vulkan):
    assert re.match(r"python \S+/install_conda.py \S+/vulkan .*mesa-lavapipe=", install_vulkan()[0])


def test_a_failed_vulkan_install_is_tried_again(install_vulkan):
    assert "from conda-forge" in install_vulkan("conda", CONDA_STATUS="1", status=1)[1]
    assert install_vulkan()[0].count(" mesa-lavapipe=") == 2
