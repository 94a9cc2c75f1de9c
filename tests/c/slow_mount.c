// Under LD_PRELOAD, makes all that lies below a folder named "slow" as slow as a network mount: each
// open, each stat by name and each read takes slow_mount_microseconds longer.
//
// A program sets that, and reads the counts, through the library's symbols.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <linux/fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_long slow_mount_microseconds;
// The reads so far, and the calls of any kind that were made on a worker of flatbatch's.
atomic_long slow_mount_reads, slow_mount_calls_by_workers;

enum { DESCRIPTORS = 1 << 16 };
static atomic_bool is_slow[DESCRIPTORS];

static int is_slow_file(int file) { return file >= 0 && file < DESCRIPTORS && is_slow[file]; }

static int delay_if(int slow) {
  if (!slow) return 0;
  char thread[16] = {0};
  syscall(SYS_prctl, 16 /* PR_GET_NAME */, thread);
  slow_mount_calls_by_workers += !strncmp(thread, "flatbatch-", 10) && thread[10] <= '9';
  if (slow_mount_microseconds) usleep(slow_mount_microseconds);
  return 1;
}

static int delay_for(int folder, const char *path) {
  return delay_if(path && *path && (strstr(path, "/slow/") || is_slow_file(folder)));
}

int openat(int folder, const char *path, int flags, int mode) {
  int slow = delay_for(folder, path), file = (int)syscall(SYS_openat, folder, path, flags, mode);
  if (file >= 0 && file < DESCRIPTORS) is_slow[file] = slow;
  return file;
}

int open(const char *path, int flags, int mode) { return openat(AT_FDCWD, path, flags, mode); }

int open64(const char *path, int flags, int mode) { return openat(AT_FDCWD, path, flags, mode); }

DIR *opendir(const char *path) {
  delay_for(AT_FDCWD, path);
  return ((DIR * (*)(const char *)) dlsym(RTLD_NEXT, "opendir"))(path);
}

int close(int file) {
  if (is_slow_file(file)) is_slow[file] = 0;
  return (int)syscall(SYS_close, file);
}

int statx(int folder, const char *path, int flags, unsigned mask, void *found) {
  delay_for(folder, path);
  return (int)syscall(SYS_statx, folder, path, flags, mask, found);
}

ssize_t read(int file, void *to, size_t size) {
  slow_mount_reads += delay_if(is_slow_file(file));
  return syscall(SYS_read, file, to, size);
}

ssize_t pread64(int file, void *to, size_t size, off64_t at) {
  slow_mount_reads += delay_if(is_slow_file(file));
  return syscall(SYS_pread64, file, to, size, at);
}

ssize_t pread(int file, void *to, size_t size, off_t at) { return pread64(file, to, size, at); }
