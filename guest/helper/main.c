// virtprof-guest: reads a few files of /proc each second, and shows them or sends them to the host.
#include "guest/helper/channel.h"
#include "guest/helper/display.h"
#include "guest/wire.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SERIAL_PATH "/dev/virtio-ports/" WIRE_SERIAL_NAME

enum {
    EXIT_USAGE = 2
};

typedef struct {
    double interval_s;
    long count; // 0 for no end
    bool to_stdout;
    Channel vsock; // each is off while it has no name
    Channel serial;
} Options;

static void show_usage(void)
{
    printf("usage: virtprof-guest [OPTION...] [SECONDS [COUNT]]\n"
           "Shows this guest's steal and load every SECONDS (1), or sends them to virtprof.\n\n"
           "  --vsock[=PORT]   send over vsock (port %d), to `virtprof ... --guest-vsock`\n"
           "  --serial[=PATH]  send over virtio-serial (" SERIAL_PATH ")\n"
           "  --stdout         send over standard output, as --guest-ssh has it do\n"
           "  --version\n\n"
           "Example: virtprof-guest 2 10\n",
           WIRE_VSOCK_PORT);
}

static _Noreturn void refuse(const char *text, const char *wanted)
{
    if (text)
        fprintf(stderr, "virtprof-guest: '%s' is not %s\n", text, wanted);
    fputs("hint: see virtprof-guest --help\n", stderr);
    exit(EXIT_USAGE);
}

static long parse_positive(const char *text, const char *wanted)
{
    const char *end = text;
    int64_t number;
    if (!reading_scan_figure(&end, &number) || *end || number < 1 || number > INT32_MAX)
        refuse(text, wanted);
    return number;
}

static double parse_interval(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0.1 && seconds <= 3600))
        refuse(text, "a number of seconds from 0.1 to 3600");
    return seconds;
}

static Options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        { "vsock", optional_argument, NULL, 'v' }, { "serial", optional_argument, NULL, 's' },
        { "stdout", no_argument, NULL, 'o' },      { "version", no_argument, NULL, 'V' },
        { "help", no_argument, NULL, 'h' },        { 0 },
    };
    Options options = { .interval_s = 1 };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'v':
            options.vsock =
                channel_vsock(optarg ? parse_positive(optarg, "a port") : WIRE_VSOCK_PORT);
            break;
        case 's':
            options.serial = channel_serial(optarg ? optarg : SERIAL_PATH);
            break;
        case 'o':
            options.to_stdout = true;
            break;
        case 'V':
            puts("virtprof-guest " VIRTPROF_VERSION);
            exit(EXIT_SUCCESS);
        case 'h':
            show_usage();
            exit(EXIT_SUCCESS);
        default:
            refuse(NULL, NULL);
        }
    }
    if (optind < argc)
        options.interval_s = parse_interval(argv[optind++]);
    if (optind < argc)
        options.count = parse_positive(argv[optind++], "a count");
    if (optind < argc)
        refuse(argv[optind], "expected");
    return options;
}

// What does not fit is of no interest: in /proc/stat it is the counts of interrupts.
static const char *read_file(const char *path, void *root_fd)
{
    static char text[READING_MAX_CPUS * 160];
    int fd = openat(*(int *)root_fd, path, O_RDONLY);
    if (fd < 0)
        return NULL;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    if (length < 0)
        return NULL;
    text[length] = '\0';
    return text;
}

static void send_reading(Options *options, const Reading *reading)
{
    static char line[WIRE_MAX_LINE];
    size_t length = wire_format(reading, line);
    if (options->to_stdout)
        fwrite(line, 1, length, stdout);
    if (options->serial.name)
        channel_send(&options->serial, line, length);
    if (options->vsock.name)
        channel_send(&options->vsock, line, length);
}

static void rest(double seconds)
{
    long ns = (long)(seconds * 1e9);
    nanosleep(&(struct timespec){ ns / 1000000000, ns % 1000000000 }, NULL);
}

int main(int argc, char **argv)
{
    static Reading reading;
    Options options = parse_options(argc, argv);
    bool is_shown = !options.to_stdout && !options.vsock.name && !options.serial.name;
    int root_fd = open("/", O_PATH);
    signal(SIGPIPE, SIG_IGN);

    if (is_shown)
        display_heading();
    // A line that is shown takes two readings.
    for (long lines = is_shown ? 0 : 1;; lines++) {
        const char *fault = reading_take(&reading, read_file, &root_fd);
        if (fault) {
            fprintf(stderr, "virtprof-guest: /%s is missing or malformed\nhint: mount /proc\n",
                    fault);
            return EXIT_FAILURE;
        }
        if (is_shown)
            display_reading(&reading);
        else
            send_reading(&options, &reading);
        if (fflush(stdout) != 0 || ferror(stdout))
            return EXIT_FAILURE;
        if (options.count && lines == options.count)
            return EXIT_SUCCESS;
        rest(options.interval_s);
    }
}
