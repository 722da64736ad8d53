/* Preloaded, it stops the first large write halfway: with a full disk, or with FAULT=kill. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void* bytes, size_t count) {
  if (count < 500000) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  const char* fault = getenv("FAULT");
  if (fault && strcmp(fault, "kill") == 0) raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}
