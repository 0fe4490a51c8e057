/* syclone's C interface. Generated from capi/src: `SYCLONE_BLESS=1 cargo test -p capi` renews it. */

#ifndef SYCLONE_H
#define SYCLONE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A queue's commands run in the order of their submission.
#define SYCLONE_QUEUE_IN_ORDER 2

// The kinds of argument, numbered as dpctl's `kernel_arg_type`.
typedef enum SycloneArgType {
  SYCLONE_ARG_TYPE_INT8,
  SYCLONE_ARG_TYPE_UINT8,
  SYCLONE_ARG_TYPE_INT16,
  SYCLONE_ARG_TYPE_UINT16,
  SYCLONE_ARG_TYPE_INT32,
  SYCLONE_ARG_TYPE_UINT32,
  SYCLONE_ARG_TYPE_INT64,
  SYCLONE_ARG_TYPE_UINT64,
  SYCLONE_ARG_TYPE_FLOAT32,
  SYCLONE_ARG_TYPE_FLOAT64,
  // `value` is itself the argument: a pointer into USM, or NULL.
  SYCLONE_ARG_TYPE_POINTER,
  // `value` points to a `SycloneLocalAccessor`.
  SYCLONE_ARG_TYPE_LOCAL_ACCESSOR,
  // `size` bytes of local memory. `value` is not read.
  SYCLONE_ARG_TYPE_WORK_GROUP_MEMORY,
  // `value` points to `size` bytes, such as a structure.
  SYCLONE_ARG_TYPE_RAW,
} SycloneArgType;

typedef enum SycloneUsmType {
  // On the device. The host reaches it only by `syclone_memcpy`.
  SYCLONE_USM_TYPE_DEVICE = 1,
  // Moves between the host and the device as they touch it.
  SYCLONE_USM_TYPE_SHARED = 2,
  // On the host, where the device can reach it.
  SYCLONE_USM_TYPE_HOST = 3,
} SycloneUsmType;

// A device. It is never deleted, its strings last as long, and equal devices have equal pointers.
typedef struct SycloneDevice SycloneDevice;

// The state of a submitted kernel.
typedef struct SycloneEvent SycloneEvent;

// An entry point of a program. It keeps its program alive.
typedef struct SycloneKernel SycloneKernel;

// A platform. It is never deleted, its strings last as long, and equal platforms have equal pointers.
typedef struct SyclonePlatform SyclonePlatform;

// Code built for one device.
typedef struct SycloneProgram SycloneProgram;

// A queue, in its platform's default context.
typedef struct SycloneQueue SycloneQueue;

// One argument of a kernel. For a number, `value` points to it.
typedef struct SycloneArg {
  // A `SycloneArgType`.
  uint32_t kind;
  const void *value;
  size_t size;
} SycloneArg;

// An array in local memory, of 1 to 3 dimensions.
typedef struct SycloneLocalAccessor {
  // One of the ten numeric `SycloneArgType`s.
  uint32_t element;
  size_t rank;
  size_t shape[3];
} SycloneLocalAccessor;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's last failed call failed. The text lasts until its next failure.
//
// A function that fails returns NULL, or -1 where success is 0.
const char *syclone_last_error(void);

// How many platforms there are. This loads every driver.
size_t syclone_platform_count(void);

// The platform at `index` in the list of all.
const struct SyclonePlatform *syclone_platform_at(size_t index);

// The platform of the device that `filter` selects. NULL selects the default device.
const struct SyclonePlatform *syclone_platform_select(const char *filter);

const char *syclone_platform_name(const struct SyclonePlatform *platform);

const char *syclone_platform_vendor(const struct SyclonePlatform *platform);

const char *syclone_platform_version(const struct SyclonePlatform *platform);

// The first part of its devices' filter strings, such as "opencl".
const char *syclone_platform_backend(const struct SyclonePlatform *platform);

// Prints to stdout: one line at verbosity 0, the platform's properties at 1, and its devices too at 2.
int syclone_platform_print(const struct SyclonePlatform *platform,
                           uint32_t verbosity);

size_t syclone_platform_device_count(const struct SyclonePlatform *platform);

const struct SycloneDevice *syclone_platform_device_at(const struct SyclonePlatform *platform,
                                                       size_t index);

// The device that a filter string such as "opencl:cpu:0" selects. NULL selects the default device.
const struct SycloneDevice *syclone_device_select(const char *filter);

const char *syclone_device_name(const struct SycloneDevice *device);

const char *syclone_device_filter_string(const struct SycloneDevice *device);

const struct SyclonePlatform *syclone_device_platform(const struct SycloneDevice *device);

uint64_t syclone_device_max_work_group_size(const struct SycloneDevice *device);

// Bytes of local memory for each work-group.
uint64_t syclone_device_local_mem_size(const struct SycloneDevice *device);

// Whether the device has one of SYCL's aspects, such as "fp64" or "atomic64".
bool syclone_device_has_aspect(const struct SycloneDevice *device, const char *aspect);

// Uninitialised memory of a `SycloneUsmType`, aligned to 64 bytes.
void *syclone_malloc(const struct SycloneQueue *queue, uint32_t usm_type, size_t bytes);

// Frees the memory once the kernels that were given it are over. It accepts NULL.
int syclone_free(void *pointer);

// Copies between USM and ordinary memory, in any direction, after the queue's earlier work. It waits.
int syclone_memcpy(const struct SycloneQueue *queue,
                   void *to,
                   const void *from,
                   size_t bytes);

// Sets bytes of USM, after the queue's earlier work. It waits.
int syclone_memset(const struct SycloneQueue *queue, void *to, uint8_t value, size_t bytes);

// Builds a SPIR-V module for the queue's device. `options` may be NULL.
struct SycloneProgram *syclone_program_from_spirv(const struct SycloneQueue *queue,
                                                  const void *module,
                                                  size_t bytes,
                                                  const char *options);

// Compiles OpenCL C for the queue's device. `options` may be NULL.
struct SycloneProgram *syclone_program_from_source(const struct SycloneQueue *queue,
                                                   const char *source,
                                                   const char *options);

void syclone_program_delete(struct SycloneProgram *program);

struct SycloneKernel *syclone_kernel_create(const struct SycloneProgram *program, const char *name);

void syclone_kernel_delete(struct SycloneKernel *kernel);

// `properties` is 0 or `SYCLONE_QUEUE_IN_ORDER`.
struct SycloneQueue *syclone_queue_create(const struct SycloneDevice *device, uint32_t properties);

// Waits for everything submitted so far.
int syclone_queue_wait(const struct SycloneQueue *queue);

// Waits for the queue's work first. Like every `delete` function, it accepts NULL.
void syclone_queue_delete(struct SycloneQueue *queue);

int syclone_event_wait(const struct SycloneEvent *event);

// The kernel goes on running.
void syclone_event_delete(struct SycloneEvent *event);

// Starts a kernel once the events in `after` are complete, and returns without waiting for it.
//
// `global` has `rank` extents, the last being the fastest, as in SYCL. `local` has as many, or is NULL
// to leave the work-groups to the driver. The arguments are checked against the kernel's signature.
struct SycloneEvent *syclone_submit(const struct SycloneQueue *queue,
                                    const struct SycloneKernel *kernel,
                                    const struct SycloneArg *args,
                                    size_t arg_count,
                                    size_t rank,
                                    const uint64_t *global,
                                    const uint64_t *local,
                                    const struct SycloneEvent *const *after,
                                    size_t after_count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SYCLONE_H */
