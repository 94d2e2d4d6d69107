#pragma once

/* The C API of libsolder-runtime, which runs the plan files that `solder compile` writes. It holds
 * no compiler, and can share a process with libsolder. A plan file holds machine code: trust it as
 * you would a shared library.
 *
 * Every int is 0 on success; otherwise solder_plan_last_error() says why, per thread. Any number of
 * threads may use one plan at once. */

#include <dlpack/dlpack.h>
#include <solder/export.h>

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SolderPlan SolderPlan; /* NOLINT(modernize-use-using) */

/* Loads the file's plans that suit `device`: "cuda", "cuda:N", "cpu" or "cuda-sim". With null, it
 * takes the first device present that the file has a plan for. */
SOLDER_API int solder_plan_load(const char *path, const char *device, SolderPlan **plan);
/* The same for a file's bytes, which are not needed afterwards. */
SOLDER_API int solder_plan_load_bytes(const void *bytes, size_t size, const char *device,
                                      SolderPlan **plan);

/* As solder_program_run, but sizes or layouts that the file has no plan for are an error. */
SOLDER_API int solder_plan_run(SolderPlan *plan, const DLTensor *inputs, size_t num_inputs,
                               const DLTensor *outputs, size_t num_outputs, void *stream);
/* Waits for the stream, and reports an index that a kernel found out of range. */
SOLDER_API int solder_plan_synchronize(SolderPlan *plan, void *stream);

/* The last run as a JSON object, valid until this thread's next call of it. Null on failure. */
SOLDER_API const char *solder_plan_describe(SolderPlan *plan);
/* Accepts null. */
SOLDER_API void solder_plan_destroy(SolderPlan *plan);
SOLDER_API const char *solder_plan_last_error(void);

#ifdef __cplusplus
}
#endif
