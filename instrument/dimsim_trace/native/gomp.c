/* OpenMP as GCC compiles it. libgomp has no tool interface, so its entry points are taken over. */
#include "recorder.h"

#include <dlfcn.h>

enum { CACHED = 64 };

typedef void (*Body)(void *);
/* libgomp reads the first word of a region's data when there are task reductions. */
typedef struct { void *reductions, *data; Body body; } Team;
typedef struct { const char *name; const void *user; void *function; bool has_ompt; } Binding;

static THREAD_LOCAL Binding bindings[CACHED];
static THREAD_LOCAL const void *running_body;
static const void *last_found;

/* Python wheels bring private copies of the runtime, which only their own modules can see. */
static void *in_module_of(const void *address, const char *name) {
    Dl_info module;
    void *handle = dladdr(address, &module) ? dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle) dlclose(handle);
    return function;
}

static void *seen_from(const void *address, const char *name) {
    void *function = in_module_of(address, name);
    return function != dlsym(RTLD_DEFAULT, name) ? function : NULL;
}

/* The function that `user`, an address in the calling code, would have reached without us. */
static Binding binding(const char *name, const void *user) {
    Binding *b = &bindings[((uintptr_t)user ^ (uintptr_t)name) * 0x9e3779b97f4a7c15ULL >> 58];
    if (b->name == name && b->user == user) return *b;
    void *function = dlsym(RTLD_NEXT, name);
    if (!function) function = seen_from(user, name);
    if (!function && running_body) function = seen_from(running_body, name); /* after a tail call */
    if (!function) function = seen_from(last_found, name);
    last_found = function;
    return *b = (Binding){name, user, function, in_module_of(function, "__kmpc_fork_call")};
}

static void run_share(void *argument) {
    const Team *team = argument;
    running_body = team->body;
    bool entered = openmp_work_enter(team->body);
    team->body(team->data);
    if (entered) activity_leave();
}

#define EXPAND(...) __VA_ARGS__
#define PARALLEL(name, parameters, arguments)                                                  \
    EXPORT void name(Body body, void *data, EXPAND parameters) {                               \
        Binding real = binding(#name, body);                                                      \
        Team team = {NULL, data, body};                                                        \
        bool entered = !real.has_ompt && openmp_fork();                                        \
        ((__typeof__(&name))real.function)(entered ? run_share : body, entered ? &team : data, \
                                           EXPAND arguments);                                  \
        if (entered) activity_leave();                                                         \
    }
#define CHUNKED_LOOP(schedule)                                                             \
    PARALLEL(GOMP_parallel_loop_##schedule,                                                \
             (unsigned threads, long start, long end, long step, long chunk, unsigned flags), \
             (threads, start, end, step, chunk, flags))
#define RUNTIME_LOOP(schedule)                                                 \
    PARALLEL(GOMP_parallel_loop_##schedule,                                    \
             (unsigned threads, long start, long end, long step, unsigned flags), \
             (threads, start, end, step, flags))

PARALLEL(GOMP_parallel, (unsigned threads, unsigned flags), (threads, flags))
PARALLEL(GOMP_parallel_sections, (unsigned threads, unsigned count, unsigned flags),
         (threads, count, flags))
CHUNKED_LOOP(static)
CHUNKED_LOOP(dynamic)
CHUNKED_LOOP(guided)
CHUNKED_LOOP(nonmonotonic_dynamic)
CHUNKED_LOOP(nonmonotonic_guided)
RUNTIME_LOOP(runtime)
RUNTIME_LOOP(nonmonotonic_runtime)
RUNTIME_LOOP(maybe_nonmonotonic_runtime)

EXPORT unsigned GOMP_parallel_reductions(Body body, void *data, unsigned threads, unsigned flags) {
    Binding real = binding("GOMP_parallel_reductions", body);
    Team team = {*(void **)data, data, body};
    bool entered = !real.has_ompt && openmp_fork();
    threads = ((__typeof__(&GOMP_parallel_reductions))real.function)(
        entered ? run_share : body, entered ? &team : data, threads, flags);
    if (entered) activity_leave();
    return threads;
}

#define WAIT(name, parameters, arguments)                                 \
    EXPORT void name parameters {                                         \
        Binding real = binding(#name, __builtin_return_address(0));          \
        bool entered = !real.has_ompt && activity_enter(OPENMP_WAIT, 0);  \
        ((__typeof__(&name))real.function) arguments;                     \
        if (entered) activity_leave();                                    \
    }

WAIT(GOMP_barrier, (void), ())
WAIT(GOMP_loop_end, (void), ())
WAIT(GOMP_sections_end, (void), ())
WAIT(GOMP_ordered_start, (void), ())
WAIT(GOMP_critical_start, (void), ())
WAIT(GOMP_critical_name_start, (void **lock), (lock))

EXPORT void GOMP_task(Body body, void *data, void *copy, long size, long alignment, bool deferred,
                      unsigned flags, void **depend, int priority, void *detach) {
    openmp_note_tasks();
    ((__typeof__(&GOMP_task))binding("GOMP_task", body).function)(
        body, data, copy, size, alignment, deferred, flags, depend, priority, detach);
}
