// A process may exit while another of its threads compiles, and its own static objects may call
// Solder as they are destroyed. LLVM's static objects must outlive both, so nothing in this library
// is destroyed at exit. The linker sends the library's own calls here, and nobody else's.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

extern void *__dso_handle;
int __real___cxa_atexit(void (*function)(void *), void *argument, void *library);

/// How a compiler registers a static object's destructor.
int __wrap___cxa_atexit(void (* /*destructor*/)(void *), void * /*object*/, void * /*library*/) {
  return 0;
}

/// What is asked for by name still runs.
int __wrap_atexit(void (*function)()) {
  const auto call = [](void *stored) { reinterpret_cast<void (*)()>(stored)(); };
  return __real___cxa_atexit(call, reinterpret_cast<void *>(function), &__dso_handle);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
