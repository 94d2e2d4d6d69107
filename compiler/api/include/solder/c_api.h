/* Solder's C API: compile a trace and run it on DLPack tensors that the caller owns.
 *
 * Every int is 0 on success; otherwise solder_last_error() says why. Any function may be called
 * from several threads at once, on one program too, except to destroy or reconfigure it. A string
 * that a function gives is valid until the same thread calls that function again. */
#ifndef SOLDER_C_API_H
#define SOLDER_C_API_H

#include <dlpack/dlpack.h>
#include <solder/export.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, modernize-redundant-void-arg): this is C. */

typedef struct SolderProgram SolderProgram;

/* Checks the whole trace. The device is "cuda", "cuda:N", "cpu" or "cuda-sim"; null or "" is the
 * default one. */
SOLDER_API int solder_program_create(const char *trace_json, const char *device,
                                     SolderProgram **program);
/* The same, with options such as "batch_invariant=on,compile=off". Null means none. */
SOLDER_API int solder_program_create_with_options(const char *trace_json, const char *device,
                                                  const char *options, SolderProgram **program);
/* Accepts null. */
SOLDER_API void solder_program_destroy(SolderProgram *program);

/* Runs the program, compiling for layouts that it has not met. On cuda it puts the work in
 * `stream` (a CUstream; null is the default stream) and doesn't wait. A scalar input is a rank-0
 * tensor in host memory. Outputs may overlap inputs: the result is as if all reads came first. */
SOLDER_API int solder_program_run(SolderProgram *program, const DLTensor *inputs, size_t num_inputs,
                                  const DLTensor *outputs, size_t num_outputs, void *stream);
/* The same, with temporaries in the caller's memory, which is aligned to 256 bytes. */
SOLDER_API int solder_program_run_in_workspace(SolderProgram *program, const DLTensor *inputs,
                                               size_t num_inputs, const DLTensor *outputs,
                                               size_t num_outputs, void *workspace,
                                               size_t workspace_bytes, void *stream);
/* Waits for the stream, and reports an index that this thread's kernels found out of range. */
SOLDER_API int solder_program_synchronize(SolderProgram *program, void *stream);
/* The same report without a wait, for the work that has finished so far. */
SOLDER_API int solder_program_poll(SolderProgram *program);
/* The last run as a JSON object with `launches`, `workspace_bytes` and `kernels`; null on error. */
SOLDER_API const char *solder_program_plan(SolderProgram *program);

/* The next four take tensors as descriptions, and never read them. A null `data` stands for
 * aligned memory apart from the others, and no outputs stand for dense ones. */

/* Describes the outputs for these inputs: sets each one's device, dtype, ndim and shape, and clears
 * the rest. The shapes are valid until this thread's next call of this function. */
SOLDER_API int solder_program_describe_outputs(SolderProgram *program, const DLTensor *inputs,
                                               size_t num_inputs, DLTensor *outputs,
                                               size_t num_outputs);
/* Compiles and loads what such a run needs, even with "compile=off", and launches nothing. */
SOLDER_API int solder_program_warm_up(SolderProgram *program, const DLTensor *inputs,
                                      size_t num_inputs, const DLTensor *outputs,
                                      size_t num_outputs, void *stream);
/* The size of the workspace that such a run needs. */
SOLDER_API int solder_program_workspace_bytes(SolderProgram *program, const DLTensor *inputs,
                                              size_t num_inputs, const DLTensor *outputs,
                                              size_t num_outputs, size_t *bytes);
/* Text for people: such a run's kernels, their schedules and why each fusion ended; null on error.
 */
SOLDER_API const char *solder_program_explain(SolderProgram *program, const DLTensor *inputs,
                                              size_t num_inputs, const DLTensor *outputs,
                                              size_t num_outputs);

/* A source of memory that is aligned to 256 bytes and usable in the stream's order. `allocate`
 * gives null if there is none. `free` is called as soon as the last use is in the stream. */
typedef struct SolderAllocator {
  void *(*allocate)(void *context, size_t bytes, void *stream);
  void (*free)(void *context, void *memory, size_t bytes, void *stream);
  void *context;
} SolderAllocator;

/* Takes the program's temporaries from `allocator`, which is copied. Null restores Solder's own. */
SOLDER_API int solder_program_set_allocator(SolderProgram *program,
                                            const SolderAllocator *allocator);

/* Reads one of the process's counters: "compilations", "memory_hits", "disk_hits", "launches",
 * "allocations", "bytes_allocated" or "bytes_in_use". */
SOLDER_API int solder_counter(const char *name, int64_t *value);
/* Caps the threads that a kernel on "cpu" uses. 0 restores the default. */
SOLDER_API int solder_set_cpu_threads(int limit);
/* The names of the devices present, separated by spaces; null on error. */
SOLDER_API const char *solder_devices(void);
/* Such as "0.1.0". */
SOLDER_API const char *solder_version(void);
/* Why this thread's last failed call failed. */
SOLDER_API const char *solder_last_error(void);

/* NOLINTEND(modernize-use-using, modernize-redundant-void-arg) */

#ifdef __cplusplus
}
#endif

#endif
