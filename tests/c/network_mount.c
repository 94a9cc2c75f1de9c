// Under LD_PRELOAD, makes each process behave as a machine of its own on a network file system.
//
// With LOCKS=local every lock is granted, and with LOCKS=absent none is. A file of the shard cache
// that has been removed while it was open is stale, as on NFS. Files below FLATBATCH_CACHE are said
// to lie on NFS.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int flock(int file, int operation) {
  (void)file, (void)operation;
  if (strcmp(getenv("LOCKS"), "local") == 0) return 0;
  errno = ENOSYS;
  return -1;
}

static int has_in_name(int file, const char *part) {
  char link[64], name[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, name, sizeof name - 1) >= 0 && strstr(name, part);
}

int fstatfs(int file, struct statfs *found) {
  int status = (int)syscall(SYS_fstatfs, file, found);
  if (has_in_name(file, getenv("FLATBATCH_CACHE"))) found->f_type = 0x6969;
  return status;
}

static int is_stale(int file) {
  if (!has_in_name(file, ".fbshard (deleted)") && !has_in_name(file, ".fbpart (deleted)")) return 0;
  errno = ESTALE;
  return 1;
}

ssize_t pread64(int file, void *to, size_t size, off64_t at) {
  return is_stale(file) ? -1 : syscall(SYS_pread64, file, to, size, at);
}

ssize_t pread(int file, void *to, size_t size, off_t at) { return pread64(file, to, size, at); }

ssize_t pwrite64(int file, const void *from, size_t size, off64_t at) {
  return is_stale(file) ? -1 : syscall(SYS_pwrite64, file, from, size, at);
}

int statx(int file, const char *path, int flags, unsigned mask, struct statx *found) {
  return is_stale(file) ? -1 : (int)syscall(SYS_statx, file, path, flags, mask, found);
}
