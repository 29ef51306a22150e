/* Each thread's share of a parallel region is work; forking, joining and waiting are not.
 * LLVM's and Intel's runtimes report them through OMPT, OpenMP's interface for tools. */
#include "recorder.h"

bool openmp_fork(void) {
    if (!own_stream && recorder_enter()) busy = false;
    return activity_enter(OPENMP_FORK_JOIN, 0);
}

bool openmp_work_enter(const void *code) {
    if (busy || !process.enabled || process.paused) return false;
    busy = true;
    Stream *s = own_stream ? own_stream : stream_open(false);
    uint32_t site = s ? site_of_function(s, code) : 0;
    busy = false;
    return activity_enter(OPENMP_WORK, site);
}

void openmp_note_tasks(void) {
    static bool noted;
    if (noted || busy || !process.enabled) return;
    noted = busy = true;
    DEFINE("\"is\":\"openmp_tasks\"");
    busy = false;
}

/* Numbers that the OpenMP standard fixes. */
enum { PARALLEL_BEGIN = 3, PARALLEL_END = 4, TASK_CREATE = 5, IMPLICIT_TASK = 7, SYNC_WAIT = 16 };
enum { MUTEX_ACQUIRE = 26, MUTEX_ACQUIRED = 27, SCOPE_BEGIN = 1, INITIAL_TASK = 1 };
enum { IMPLICIT_BARRIER = 2, TASKWAIT = 5, TASKGROUP = 6, PARALLEL_BARRIER = 9 };
enum { CRITICAL = 5, ORDERED = 7 };

typedef union { uint64_t value; const void *pointer; } Data;

static THREAD_LOCAL Word forks; /* a bit for each open region: whether its fork was recorded */
static THREAD_LOCAL bool waiting;

static void parallel_begin(Data *task, const void *frame, Data *region, unsigned threads, int flags,
                           const void *code) {
    region->pointer = code;
    forks = forks << 1 | openmp_fork();
}

static void parallel_end(Data *region, Data *task, int flags, const void *code) {
    if (forks & 1) activity_leave();
    forks >>= 1;
}

static void end_share(Data *task) {
    if (task->value) activity_leave();
    task->value = 0;
}

static void implicit_task(int scope, Data *region, Data *task, unsigned threads, unsigned index,
                          int flags) {
    if (flags & INITIAL_TASK) return;
    if (scope != SCOPE_BEGIN) end_share(task);
    else if (region->pointer && openmp_work_enter((const char *)region->pointer - 1))
        task->pointer = region->pointer;
}

static void wait_edge(bool begins) {
    if (waiting) activity_leave();
    waiting = begins && activity_enter(OPENMP_WAIT, 0);
}

/* A worker hears of the end of a region only at the next fork; its share ends at the barrier. */
static void sync_wait(int kind, int scope, Data *region, Data *task, const void *code) {
    if (kind == TASKWAIT || kind == TASKGROUP) return;
    bool closes = kind == PARALLEL_BARRIER ||
                  (kind == IMPLICIT_BARRIER && task && (!code || code == task->pointer));
    if (closes && scope == SCOPE_BEGIN) end_share(task);
    else wait_edge(scope == SCOPE_BEGIN);
}

static void mutex_acquire(int kind) { if (kind == CRITICAL || kind == ORDERED) wait_edge(true); }
static void mutex_acquired(int kind) { if (kind == CRITICAL || kind == ORDERED) wait_edge(false); }

static int initialize(void *(*lookup)(const char *), int device, Data *tool) {
    int (*set)(int, void *) = lookup("ompt_set_callback");
    set(PARALLEL_BEGIN, parallel_begin);
    set(PARALLEL_END, parallel_end);
    set(IMPLICIT_TASK, implicit_task);
    set(SYNC_WAIT, sync_wait);
    set(MUTEX_ACQUIRE, mutex_acquire);
    set(MUTEX_ACQUIRED, mutex_acquired);
    set(TASK_CREATE, openmp_note_tasks);
    return 1;
}

static void finalize(Data *tool) {}

/* There is room for one tool; one that the user names keeps it. */
EXPORT void *ompt_start_tool(unsigned version, const char *runtime) {
    static struct { void *initialize, *finalize; Data data; } tool = {initialize, finalize};
    return getenv("OMP_TOOL_LIBRARIES") ? NULL : &tool;
}
