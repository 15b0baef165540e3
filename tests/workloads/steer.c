// Sends datagrams to itself without end, in a network of its own, and has another CPU receive them
// in softirqs.
//
//     steer CPU
#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

static void steer_to(int cpu)
{
    FILE *file = fopen("/sys/class/net/lo/queues/rx-0/rps_cpus", "w");
    if (!file)
        err(1, "rps_cpus");
    fprintf(file, "%x", 1U << cpu % 32);
    for (int word = 0; word < cpu / 32; word++)
        fputs(",00000000", file);
    if (fclose(file) != 0)
        err(1, "rps_cpus");
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: steer CPU");
    if (unshare(CLONE_NEWNET | CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("sysfs", "/sys", "sysfs", 0, NULL))
        err(1, "cannot make a network");
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in self = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
    if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }) ||
        ioctl(fd, SIOCSIFMTU, &(struct ifreq){ .ifr_name = "lo", .ifr_mtu = 1280 }) ||
        bind(fd, (struct sockaddr *)&self, sizeof self))
        err(1, "lo");
    steer_to(atoi(argv[1]));
    // Each comes in fragments, which makes much work for one interrupt.
    static char datagram[60000];
    for (;;)
        sendto(fd, datagram, sizeof datagram, 0, (struct sockaddr *)&self, sizeof self);
}
