// Assertions for the C and C++ tests. A failure prints its line and ends the program.

#ifndef CHECK_H
#define CHECK_H

#include <flatbatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef CHECK  // LibTorch has one too.
#define CHECK(condition) check_that((condition) ? 1 : 0, __FILE__, __LINE__, #condition)

// These give a function its last argument, the place for an error.
#define OK(function, ...) FAILS(FLATBATCH_OK, "", function, __VA_ARGS__)
#define FAILS(wanted, words, function, ...)                                      \
  do {                                                                           \
    flatbatch_error *error_ = NULL;                                              \
    const int32_t status_ = function(__VA_ARGS__, &error_);                      \
    check_status(status_, error_, wanted, words, __FILE__, __LINE__, #function); \
  } while (0)

// Runs the test that the command line names, or lists them all.
#define RUN(test)                              \
  if (argc < 2) {                              \
    puts(#test);                               \
  } else if (strcmp(argv[1], #test) == 0) {    \
    test();                                    \
    return puts("passed") < 0;                 \
  }

static inline void check_that(int holds, const char *file, int line, const char *what) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  _Exit(1);
}

static inline void check_status(int32_t status, flatbatch_error *error, int32_t wanted,
                                const char *words, const char *file, int line, const char *what) {
  const char *message = error ? flatbatch_error_message(error) : "";
  const int right = status == wanted && (error != NULL) == (wanted < 0) && strstr(message, words);
  if (!right) fprintf(stderr, "got %d, not %d with \"%s\": %s\n", status, wanted, words, message);
  check_that(right, file, line, what);
  flatbatch_error_release(error);
}

#ifdef __cplusplus
#define THROWS(wanted, words, ...)                                              \
  try {                                                                         \
    __VA_ARGS__;                                                                \
    CHECK(!"it throws");                                                        \
  } catch (const flatbatch::Error &error) {                                     \
    const bool right = error.status() == wanted && strstr(error.what(), words); \
    check_that(right, __FILE__, __LINE__, error.what());                        \
  }
#endif

#endif  // CHECK_H
