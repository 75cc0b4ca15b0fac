# Writes to OUTPUT a C++ file that holds one hash of SALT and of all SOURCES.
set(hash ${SALT})
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} next)
  string(SHA256 hash "${hash}${next}")
endforeach()
string(SUBSTRING ${hash} 0 32 hash)
file(WRITE ${OUTPUT} "namespace mlir::luminal {
extern const char *const kSourceHash = \"${hash}\";
}
")
