/* Uses the C interface as a program would. Usage: c_api FILTER EXPORTED_KERNEL.spv */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "syclone.h"

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, syclone_last_error()); \
            exit(1);                                                                      \
        }                                                                                 \
    } while (0)
#define REFUSED(failed, reason) CHECK((failed) && strstr(syclone_last_error(), reason))

static void run(SycloneQueue *queue, SycloneKernel *kernel, const SycloneArg *args, size_t count, size_t rank,
                const uint64_t *global, const uint64_t *local) {
    SycloneEvent *event = syclone_submit(queue, kernel, args, count, rank, global, local, NULL, 0);
    CHECK(event && syclone_event_wait(event) == 0);
    syclone_event_delete(event);
}

static void platforms(const char *filter) {
    const SycloneDevice *device = syclone_device_select(filter);
    const SyclonePlatform *platform = syclone_platform_select(filter);
    CHECK(device && platform == syclone_device_platform(device));
    CHECK(device == syclone_device_select(syclone_device_filter_string(device)));
    CHECK(syclone_platform_device_count(platform) > 0 && syclone_platform_device_at(platform, 0) == device);
    CHECK(strcmp(syclone_platform_backend(platform), "opencl") == 0);
    CHECK(*syclone_platform_vendor(platform) && *syclone_platform_version(platform) && *syclone_device_name(device));
    CHECK(syclone_device_has_aspect(device, "fp64") && !syclone_device_has_aspect(device, "wings"));
    CHECK(syclone_device_max_work_group_size(device) >= 24 && syclone_device_local_mem_size(device) >= 1024);
    CHECK(syclone_platform_select(NULL));
    for (size_t i = 0; i < syclone_platform_count(); i++) {
        printf("%s:\n", syclone_platform_name(syclone_platform_at(i)));
        CHECK(syclone_platform_print(syclone_platform_at(i), 2) == 0);
    }
    REFUSED(!syclone_platform_at(99), "past a list");
    REFUSED(!syclone_device_select("abc"), "not a filter string");
    REFUSED(!syclone_platform_name(NULL), "is NULL");
}

static void memory(SycloneQueue *queue) {
    char text[4] = "abc", *device = syclone_malloc(queue, SYCLONE_USM_TYPE_DEVICE, 4);
    CHECK(device && syclone_memcpy(queue, device, text, 4) == 0 && syclone_memset(queue, device + 1, '-', 1) == 0);
    CHECK(syclone_memcpy(queue, text, device, 4) == 0 && strcmp(text, "a-c") == 0);
    REFUSED(syclone_memcpy(queue, text, device + 1, 4), "where the allocation has 3");
    REFUSED(syclone_memset(queue, text, 0, 1), "is not USM");
    REFUSED(!syclone_malloc(queue, 9, 4), "not a SycloneUsmType");
    CHECK(syclone_free(device) == 0 && syclone_free(NULL) == 0);
    REFUSED(syclone_free(device), "not a live result");
}

#define ELEMENT_TYPES(X)                                                                          \
    X(int8_t, char, INT8) X(uint8_t, uchar, UINT8) X(int16_t, short, INT16) X(uint16_t, ushort, UINT16) \
    X(int32_t, int, INT32) X(uint32_t, uint, UINT32) X(int64_t, long, INT64) X(uint64_t, ulong, UINT64) \
    X(float, float, FLOAT32) X(double, double, FLOAT64)

#define REVERSE_SOURCE(type, name, KIND)                                                          \
    "kernel void reverse_" #name "(global " #name " *a, local " #name " *tile, " #name " offset) {" \
    "    size_t i = get_local_linear_id();"                                                       \
    "    tile[i] = a[i];"                                                                         \
    "    barrier(CLK_LOCAL_MEM_FENCE);"                                                           \
    "    a[i] = tile[23 - i] + offset;"                                                           \
    "}"

/* One group of 24 reverses an array through an accessor of each rank, and then work-group memory. */
#define REVERSE_TEST(type, name, KIND)                                                            \
    for (size_t form = 0; form < 4; form++) {                                                     \
        const uint64_t *shape = shapes[form % 3];                                                 \
        SycloneLocalAccessor tile = {SYCLONE_ARG_TYPE_##KIND, form % 3 + 1, {shape[0], shape[1], shape[2]}}; \
        type *a = syclone_malloc(queue, SYCLONE_USM_TYPE_SHARED, 24 * sizeof(type)), offset = 3;  \
        SycloneArg args[] = {{SYCLONE_ARG_TYPE_POINTER, a, 0},                                    \
                             {SYCLONE_ARG_TYPE_LOCAL_ACCESSOR, &tile, 0},                         \
                             {SYCLONE_ARG_TYPE_##KIND, &offset, 0}};                              \
        if (form == 3) args[1] = (SycloneArg){SYCLONE_ARG_TYPE_WORK_GROUP_MEMORY, NULL, 24 * sizeof(type)}; \
        SycloneKernel *kernel = syclone_kernel_create(program, "reverse_" #name);                 \
        CHECK(a && kernel);                                                                       \
        for (int i = 0; i < 24; i++) a[i] = (type)i;                                              \
        run(queue, kernel, args, 3, tile.rank, shape, shape);                                     \
        for (int i = 0; i < 24; i++) CHECK(a[i] == (type)(26 - i));                               \
        syclone_kernel_delete(kernel);                                                            \
        syclone_free(a);                                                                          \
    }

static void local_memory(SycloneQueue *queue) {
    static const uint64_t shapes[3][3] = {{24}, {4, 6}, {2, 3, 4}};
    SycloneProgram *program = syclone_program_from_source(queue, ELEMENT_TYPES(REVERSE_SOURCE), "-cl-std=CL3.0");
    CHECK(program);
    ELEMENT_TYPES(REVERSE_TEST)

    SycloneKernel *kernel = syclone_kernel_create(program, "reverse_int");
    REFUSED(!syclone_kernel_create(program, "missing"), "no kernel named");
    syclone_program_delete(program);
    int32_t number = 0;
    SycloneLocalAccessor tile = {SYCLONE_ARG_TYPE_INT32, 4, {1, 1, 1}};
    const struct { SycloneArg first; const char *reason; } mistakes[] = {
        {{SYCLONE_ARG_TYPE_POINTER, &number, 0}, "is not USM"},
        {{SYCLONE_ARG_TYPE_INT32, &number, 0}, "must be USM memory"},
        {{SYCLONE_ARG_TYPE_INT32, NULL, 0}, "is NULL"},
        {{SYCLONE_ARG_TYPE_LOCAL_ACCESSOR, &tile, 0}, "1 to 3 dimensions"},
        {{99, NULL, 0}, "not a SycloneArgType"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        SycloneArg args[] = {mistakes[i].first, {SYCLONE_ARG_TYPE_WORK_GROUP_MEMORY, NULL, 96}, {SYCLONE_ARG_TYPE_INT32, &number, 0}};
        REFUSED(!syclone_submit(queue, kernel, args, 3, 1, shapes[0], shapes[0], NULL, 0), mistakes[i].reason);
    }
    REFUSED(!syclone_submit(queue, kernel, NULL, 0, 1, shapes[0], NULL, NULL, 0), "takes 3 arguments");
    syclone_kernel_delete(kernel);
}

/* The kernel is `scale_reversed` in test_c_api.py, whose arguments are laid out as docs/c-api.md says. */
static void exported(SycloneQueue *queue, const char *path) {
    static char module[1 << 20];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t bytes = fread(module, 1, sizeof module, file);
    fclose(file);
    REFUSED(!syclone_program_from_spirv(queue, module, bytes / 2, NULL), "not a valid SPIR-V module");
    SycloneProgram *program = syclone_program_from_spirv(queue, module, bytes, NULL);
    SycloneKernel *kernel = syclone_kernel_create(program, "kernel");
    uint32_t *status = syclone_malloc(queue, SYCLONE_USM_TYPE_HOST, 128);
    float *a = syclone_malloc(queue, SYCLONE_USM_TYPE_SHARED, 12 * sizeof(float));
    CHECK(kernel && status && a);

    double factor = 0.5;
    uint64_t one = 1, global = 12, local = 4, length = 12, stride = sizeof(float), factor_bits;
    memcpy(&factor_bits, &factor, sizeof factor);
    SycloneLocalAccessor tile = {SYCLONE_ARG_TYPE_FLOAT32, 1, {4}};
#define WORD(variable) {SYCLONE_ARG_TYPE_UINT64, &variable, 0}
    SycloneArg args[] = {
        {SYCLONE_ARG_TYPE_POINTER, status, 0},
        WORD(global), WORD(one), WORD(one),
        WORD(local), WORD(one), WORD(one),
        {SYCLONE_ARG_TYPE_POINTER, a, 0}, WORD(length), WORD(stride),
        {SYCLONE_ARG_TYPE_LOCAL_ACCESSOR, &tile, 0}, WORD(local), WORD(stride),
        WORD(factor_bits),
    };
    memset(status, 0, 128);
    for (int form = 0; form < 2; form++) {
        for (int i = 0; i < 12; i++) a[i] = (float)i;
        run(queue, kernel, args, sizeof args / sizeof *args, 1, &global, &local);
        for (int i = 0; i < 12; i++) CHECK(*status == 0 && a[i] == (float)(i ^ 3) / 2);
        args[10] = (SycloneArg){SYCLONE_ARG_TYPE_WORK_GROUP_MEMORY, NULL, 4 * sizeof(float)};
    }
    length = 11;
    run(queue, kernel, args, sizeof args / sizeof *args, 1, &global, &local);
    CHECK(*status != 0);

    syclone_free(a);
    syclone_free(status);
    syclone_kernel_delete(kernel);
    syclone_program_delete(program);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    platforms(argv[1]);
    SycloneQueue *queue = syclone_queue_create(syclone_device_select(argv[1]), SYCLONE_QUEUE_IN_ORDER);
    CHECK(queue);
    memory(queue);
    local_memory(queue);
    exported(queue, argv[2]);
    syclone_queue_delete(queue);
    return 0;
}
