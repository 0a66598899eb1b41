// LLVM's OpenMP leaks a little of its own whenever a team of threads grows.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's name.
extern "C" const char* __lsan_default_suppressions() { return "leak:libomp.so"; }
