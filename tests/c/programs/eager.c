/* A library that starts a thread as it loads, as OpenBLAS does. */

#include <pthread.h>
#include <unistd.h>

static void *idle(void *nothing)
{
    pause();
    return nothing;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
}
