// Runs a program from `luminal-runner --emit=llvm|asm` on raw files.
// usage: host INPUT... RESULT..., where each file has its tensor's size.
// LOAD and RUN list the arguments of the two entry points, and LOAD_TYPES and
// RUN_TYPES their types.

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const uint64_t luminal_arena_bytes_main;
void luminal_load_main(LOAD_TYPES);
void luminal_run_main(RUN_TYPES);

// Poisoned memory that ends at a page which may not be touched.
static void *guarded(size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), size = (bytes + page - 1) / page * page;
  char *start = mmap(NULL, size + page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start + size, page, PROT_NONE);
  return memset(start + size - bytes, 0xff, bytes);
}

int main(int argc, char **argv) {
  void *tensors[argc], *arena = guarded(luminal_arena_bytes_main);
  size_t sizes[argc];
  FILE *files[argc];
  for (int i = 0; i + 1 < argc; ++i) {
    files[i] = fopen(argv[i + 1], "r+b");
    fseek(files[i], 0, SEEK_END);
    sizes[i] = ftell(files[i]);
    rewind(files[i]);
    tensors[i] = guarded(sizes[i]);
    if (fread(tensors[i], 1, sizes[i], files[i]) != sizes[i])
      return 1;
  }
  luminal_load_main(LOAD);
  luminal_run_main(RUN);
  for (int i = 0; i + 1 < argc; ++i) {
    rewind(files[i]);
    if (fwrite(tensors[i], 1, sizes[i], files[i]) != sizes[i] ||
        fclose(files[i]))
      return 1;
  }
  return 0;
}
