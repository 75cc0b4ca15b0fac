// Stands in for libcuda.so.1, in front of the simulator, which is linked as
// libsimulator.so. Each compilation and each graph launch adds a line to the
// file LOG. The second kernel that any process compiles becomes the victim,
// whose name goes to the file VICTIM: it starts with the instructions in FAULT.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *real(const char *name) {
  return dlsym(dlopen("libsimulator.so", RTLD_NOW), name);
}

static void note(const char *event) {
  FILE *log = fopen(getenv("LOG"), "a");
  fprintf(log, "%d %s\n", getpid(), event);
  fclose(log);
}

/// Whether `path` holds `name`, which it does if it held nothing before.
static int claims(const char *path, const char *name) {
  char held[256] = "";
  (void)!symlink(name, path);
  (void)!readlink(path, held, sizeof held - 1);
  return strcmp(held, name) == 0;
}

int cuModuleLoadDataEx(void **module, const char *ptx, unsigned count,
                       int *options, void **values) {
  int (*load)(void **, const char *, unsigned, int *, void **) =
      real("cuModuleLoadDataEx");
  const char *entry = strstr(ptx, ".entry ");
  char name[256], *edited = NULL;
  sscanf(entry, ".entry %255[^( ]", name);
  note("compile");
  if (getenv("FAULT") && !claims(getenv("FIRST"), name) &&
      claims(getenv("VICTIM"), name)) {
    const char *start = strstr(entry, "ld.param");
    (void)!asprintf(&edited, "%.*s%s\n%s", (int)(start - ptx), ptx,
                    getenv("FAULT"), start);
  }
  int code = load(module, edited ? edited : ptx, count, options, values);
  free(edited);
  return code;
}

int cuGraphLaunch(void *graph, void *stream) {
  int (*launch)(void *, void *) = real("cuGraphLaunch");
  note("launch");
  return launch(graph, stream);
}
