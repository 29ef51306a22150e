/* Writing that cannot harm the program, and the file of definitions: a JSON object a line.
 * The sampler calls these from a signal handler, so nothing here allocates. */
#include "recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/resource.h>

static pthread_mutex_t defining = PTHREAD_MUTEX_INITIALIZER;
static int definitions = -1;
static char line[8192];
static size_t line_bytes;

void recording_stop(int error) {
    if (own_stream) own_stream->tail->stopped_by = error;
    if (__atomic_exchange_n(&process.stopped, true, __ATOMIC_RELAXED)) return;
    dprintf(STDERR_FILENO, "dimsim: warning: cannot write to %s: %s. The recording of process %d "
            "stops here; the program goes on.\n", process.folder, strerror(error), getpid());
}

/* Passing the limit of `ulimit -f` would raise SIGXFSZ, which kills. */
bool file_may_grow_to(size_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || bytes <= limit.rlim_cur) return true;
    errno = EFBIG;
    return false;
}

/* Until MPI_Init a process has no name, and may never get one: it writes to a nameless file. */
static int nameless_file(void) {
    char path[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/dimsim-XXXXXX", folder && *folder ? folder : P_tmpdir);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0) unlink(path);
    return file;
}

bool file_append(int *file, const void *data, size_t bytes) {
    if (process.stopped) return false;
    int program_errno = errno;
    if (*file < 0) *file = nameless_file();
    bool sound = *file >= 0 && file_may_grow_to(lseek(*file, 0, SEEK_CUR) + bytes);
    while (sound && bytes) {
        ssize_t written = write(*file, data, bytes);
        if (written < 0) sound = errno == EINTR;
        else data = (const char *)data + written, bytes -= written;
    }
    if (!sound) recording_stop(errno);
    errno = program_errno;
    return sound;
}

/* Makes the process's file with this suffix, starting with what the `earlier` file holds. */
int file_create(const char *suffix, int earlier) {
    char path[PATH_MAX], block[4096];
    snprintf(path, sizeof path, "%s/%s%s", process.folder, process.name, suffix);
    int file = process.stopped ? -1 : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && !process.stopped) recording_stop(errno);
    if (earlier < 0) return file;
    ssize_t bytes;
    for (off_t at = 0; (bytes = pread(earlier, block, sizeof block, at)) > 0; at += bytes)
        if (!file_append(&file, block, bytes)) break;
    close(earlier);
    return file;
}

void definitions_open(void) {
    pthread_mutex_lock(&defining);
    definitions = file_create(".jsonl", definitions);
    pthread_mutex_unlock(&defining);
}

static void write_line(void) {
    file_append(&definitions, line, line_bytes);
    line_bytes = 0;
}

/* Until define_end, call neither MPI nor malloc: a thread that the sampler stopped inside them may
 * be waiting here with their locks held. */
void define_begin(void) {
    pthread_mutex_lock(&defining);
    line[line_bytes++] = '{';
}

void define_more(const char *format, ...) {
    if (line_bytes > sizeof line / 2) write_line();
    va_list values;
    va_start(values, format);
    line_bytes += vsnprintf(line + line_bytes, sizeof line - line_bytes, format, values);
    va_end(values);
}

void define_text(const char *key, const char *text) {
    define_more(",\"%s\":\"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\' || line_bytes > sizeof line / 2)
            define_more(*c < 128 ? "\\u%04x" : "%c", *c);
        else line[line_bytes++] = *c;
    }
    define_more("\"");
}

void define_end(void) {
    define_more("}\n");
    write_line();
    pthread_mutex_unlock(&defining);
}
