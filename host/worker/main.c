/* The program that libgraft starts as a worker process. All of its code is in the library. */
#include <stdio.h>
#include <sys/stat.h>

void graft_private_serve_parent(void);

int main(void) {
  struct stat channel;
  if (fstat(3, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    fputs("Graft starts this program by itself. To serve other machines, run 'graft worker'.\n",
          stderr);
    return 2;
  }
  graft_private_serve_parent();
}
