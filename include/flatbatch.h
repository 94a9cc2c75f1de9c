// flatbatch's C ABI. Generated from src/ffi by cbindgen: do not edit.
//
// Errors. A function that can fail returns a status, which is negative for an error. Its last
// argument may be null; otherwise it is set to null, or to an error that the caller releases.
// After a failure, every other output is null or zero, but a struct is left as it was.
// No panic leaves the library.
//
// Pointers. Releasing null does nothing. Any other null is FLATBATCH_ERROR_USAGE, unless it is an
// array of length 0 or is said to be optional. Strings are UTF-8 and end in a NUL. Arguments are
// only borrowed for the call. A handle that a call gives is the caller's to release, once.
//
// Threads. Any function may be called from any thread, on one handle from several at once, until
// that handle is released. Handles may be released in any order.
//
// Callbacks are called from any thread, from several at once. They must return: no exception or
// longjmp may leave one. A struct's `user_data` is the library's from the call that is given it,
// and its `destroy` is called once, even if that call fails, unless a `size` cannot be read.
//
// Types are written "text", "bytes", a dtype such as "int64", or a dtype and a shape such as
// "float32[3, ?]", where "?" is an extent that varies.
//
// Structs begin with their size, which the caller sets. Later versions only add fields at the end,
// so a program keeps working with a newer library. Zero the fields that you do not set.

#ifndef FLATBATCH_H
#define FLATBATCH_H

#include <stddef.h>
#include <stdint.h>
#include "flatbatch_dlpack.h"

// The version of the ABI that this header describes. It grows when functions or fields are added.
#define FLATBATCH_ABI_VERSION 2

// Rows of one shape: `values` is `[rows, ...]`.
#define FLATBATCH_DENSE 0

// Rows of any shape: flat `values`, with `offsets` and `shapes`.
#define FLATBATCH_RAGGED 1

// UTF-8 strings without a NUL at their end: uint8 `values`, with `offsets`.
#define FLATBATCH_TEXT 2

// Byte strings: uint8 `values`, with `offsets`.
#define FLATBATCH_BYTES 3

// A column's `values`, for `flatbatch_batch_retain`.
#define FLATBATCH_VALUES 0

// A column's `offsets`.
#define FLATBATCH_OFFSETS 1

// A column's `shapes`.
#define FLATBATCH_SHAPES 2

// The call succeeded.
#define FLATBATCH_OK 0

// The epoch has no more batches.
#define FLATBATCH_END_OF_EPOCH 1

// No batch was ready in time. Nothing is lost: call again.
#define FLATBATCH_TIMEOUT 2

// The spec or an argument's value is wrong.
#define FLATBATCH_ERROR_SPEC -1

// A record or a dataset is bad.
#define FLATBATCH_ERROR_DATA -2

// Storage failed, even after retries.
#define FLATBATCH_ERROR_IO -3

// The work does not fit in `memory_limit`.
#define FLATBATCH_ERROR_MEMORY_LIMIT -4

// A pointer is null, a struct is too short, or the call came at the wrong time.
#define FLATBATCH_ERROR_USAGE -5

// Something panicked, or a source or an op broke its own declaration.
#define FLATBATCH_ERROR_BUG -6

// One batch. It stays valid until it is released, even after its loader is.
typedef struct flatbatch_batch flatbatch_batch;

// Records to load. It never changes. Loaders and selections of it keep what they need, so it may
// be released before them.
typedef struct flatbatch_dataset flatbatch_dataset;

// Why a call failed.
typedef struct flatbatch_error flatbatch_error;

// Makes batches on its own threads, ahead of their use. After `fork`, the child's calls fail
// with `FLATBATCH_ERROR_USAGE`, and its release does nothing to the parent.
typedef struct flatbatch_loader flatbatch_loader;

// An op of the caller's, for `flatbatch_loader_options`. Loaders keep what they need, so it may
// be released before them.
typedef struct flatbatch_op flatbatch_op;

// The value that a callback is making. It is valid during that call, on that thread alone.
typedef struct flatbatch_sample flatbatch_sample;

// A string that the caller owns. It is always JSON.
typedef struct flatbatch_text flatbatch_text;

// What a batch holds.
typedef struct flatbatch_batch_info {
  // The caller sets this to `sizeof(flatbatch_batch_info)`.
  size_t size;
  // The number of samples.
  size_t rows;
  // The number of columns, which are in the order of the spec.
  size_t columns;
  // The number of bad records that were skipped and replaced by others.
  size_t skipped;
  // A number that no other batch of this process has. A batch from `flatbatch_loader_peek` has
  // the same one when it is handed out.
  uint64_t serial;
} flatbatch_batch_info;

// A column's buffers, which it does not own. One that its layout lacks is all zeros.
typedef struct flatbatch_column {
  // The caller sets this to `sizeof(flatbatch_column)`.
  size_t size;
  // The names of nested columns are joined with dots.
  const char *name;
  // `FLATBATCH_DENSE`, `FLATBATCH_RAGGED`, `FLATBATCH_TEXT` or `FLATBATCH_BYTES`.
  int32_t layout;
  // Not zero if each row is an image of shape `[C, H, W]` that is stored as `[H, W, C]`. The
  // strides of a dense column say so too.
  int32_t channels_last;
  // All the rows, back to back.
  DLTensor values;
  // int64 `[rows + 1]`: the element of `values` at which each row begins, and then the end.
  DLTensor offsets;
  // int64 `[rows, axes]`: the shape of each row.
  DLTensor shapes;
} flatbatch_column;

// Callbacks on a loader's memory and threads, for pinning pages or setting affinity.
// Each function is optional. They are called from any thread, with the loader's locks held, so
// they must not call flatbatch or wait for a thread that does. None is called after `fork`.
typedef struct flatbatch_hooks {
  // The caller sets this to `sizeof(flatbatch_hooks)`.
  size_t size;
  // The first argument of each function.
  void *user_data;
  // Called last: when the loader, its batches and their retained tensors are all released.
  void (*destroy)(void *user_data);
  // A slab has been mapped. Each buffer that `flatbatch_batch_column` describes begins at the
  // start of a slab of its own, which is page-aligned, and is used again for later batches.
  void (*slab_mapped)(void *user_data, void *start, size_t bytes);
  // A slab is unmapped as soon as this returns. Until then, none of its pages is given back.
  void (*slab_unmapped)(void *user_data, void *start, size_t bytes);
  // Called on each of the loader's threads, before its first sample.
  void (*thread_started)(void *user_data, size_t index);
  // Called on each of the loader's threads, after its last sample.
  void (*thread_stopped)(void *user_data, size_t index);
} flatbatch_hooks;

// What a loader needs that JSON cannot hold. Zero is the default of every field.
typedef struct flatbatch_loader_options {
  // The caller sets this to `sizeof(flatbatch_loader_options)`.
  size_t size;
  // Replaces the spec's `source`.
  const struct flatbatch_dataset *dataset;
  // If not zero, skipped records are not printed to standard error. See
  // `flatbatch_batch_warning`.
  int64_t quiet;
  // The caller's own ops, which the spec can then name.
  const struct flatbatch_op *const *ops;
  // The number of `ops`.
  size_t op_count;
  // The loader takes their `user_data` over, even if it cannot be made.
  const struct flatbatch_hooks *hooks;
  // Further datasets, which the spec refers to by number, as in `{"dataset": 0}`.
  const struct flatbatch_dataset *const *datasets;
  // The number of `datasets`.
  size_t dataset_count;
} flatbatch_loader_options;

// A function from one value to another, which is run on several of a loader's threads at once.
typedef struct flatbatch_op_callbacks {
  // The caller sets this to `sizeof(flatbatch_op_callbacks)`.
  size_t size;
  // The first argument of each function.
  void *user_data;
  // Optional. Called last: when the op and the loaders that use it are all released.
  void (*destroy)(void *user_data);
  // What a spec calls it, as in `{"op": "name"}`. It overrides a built-in op of the same name.
  const char *name;
  // The type that it takes, such as `"uint8[?, ?, 3]"`. A loader that would give it another is
  // refused. An image counts as an array of `[H, W, C]`.
  const char *input;
  // The type that it gives. Image ops can follow uint8 of `[H, W]` or `[H, W, C]`.
  const char *output;
  // Writes its result into a buffer from `flatbatch_sample_allocate`. `input` is contiguous,
  // read-only and valid during the call; text and bytes come as uint8 with one axis.
  // Returns `FLATBATCH_OK`, or what `flatbatch_sample_fail` gives.
  int32_t (*apply)(void *user_data, const DLTensor *input, struct flatbatch_sample *sample);
  // Not zero if it calls `flatbatch_sample_random`. Draws are keyed by the number of random ops
  // before them.
  int64_t is_random;
} flatbatch_op_callbacks;

// Records that the caller reads, in any order and on several threads at once.
typedef struct flatbatch_source_callbacks {
  // The caller sets this to `sizeof(flatbatch_source_callbacks)`.
  size_t size;
  // The first argument of each function.
  void *user_data;
  // Optional. Called last: when the dataset, its selections and their loaders are all released.
  void (*destroy)(void *user_data);
  // The number of records.
  uint64_t records;
  // A JSON object of each field's type, such as `{"x": "float32[3, ?]", "name": "text"}`.
  const char *fields;
  // Reads one field, by its number in `fields`, into a buffer from `flatbatch_sample_allocate`.
  // Returns `FLATBATCH_OK`, or what `flatbatch_sample_fail` gives.
  int32_t (*read)(void *user_data, uint64_t record, size_t field, struct flatbatch_sample *sample);
  // Optional. A number that changes when the records or their order do. A saved state is
  // refused by a dataset with another one.
  uint64_t fingerprint;
} flatbatch_source_callbacks;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's ABI version. It serves every program whose `FLATBATCH_ABI_VERSION` is no higher.
uint32_t flatbatch_abi_version(void);

// The library's release, such as "0.1.0". The string is never freed.
const char *flatbatch_version(void);

// Fills `info`, whose `size` must be set.
int32_t flatbatch_batch_describe(const struct flatbatch_batch *batch,
                                 struct flatbatch_batch_info *info,
                                 struct flatbatch_error **error);

// Finds the number of the column called `name`, which is the same in every batch of a loader.
// An unknown name is `FLATBATCH_ERROR_SPEC`, with the nearest match in its message.
int32_t flatbatch_batch_find(const struct flatbatch_batch *batch,
                             const char *name,
                             size_t *index,
                             struct flatbatch_error **error);

// Fills `column`, whose `size` must be set. Nothing is copied: all that it points to is valid
// until the batch is released. An index past the last column is `FLATBATCH_ERROR_SPEC`.
int32_t flatbatch_batch_column(const struct flatbatch_batch *batch,
                               size_t index,
                               struct flatbatch_column *column,
                               struct flatbatch_error **error);

// Keeps one buffer of a column valid on its own, for as long as the caller likes.
//
// `part` is `FLATBATCH_VALUES`, `FLATBATCH_OFFSETS` or `FLATBATCH_SHAPES`. A buffer under 64 KiB
// is copied; a larger one is shared with the batch, and is not used again until it is released.
// A part that the column's layout lacks is `FLATBATCH_ERROR_SPEC`.
// Release the tensor from any thread, with its own deleter or `flatbatch_tensor_release`.
int32_t flatbatch_batch_retain(const struct flatbatch_batch *batch,
                               size_t index,
                               int32_t part,
                               DLManagedTensorVersioned **tensor,
                               struct flatbatch_error **error);

// Releases a tensor from `flatbatch_batch_retain`.
void flatbatch_tensor_release(DLManagedTensorVersioned *tensor);

// Says which record was skipped, and why. `index` is below the batch's `skipped`, and the message
// is valid until the batch is released.
int32_t flatbatch_batch_warning(const struct flatbatch_batch *batch,
                                size_t index,
                                const char **message,
                                struct flatbatch_error **error);

// Gives a batch's memory back to its loader, except for the buffers that are retained.
void flatbatch_batch_release(struct flatbatch_batch *batch);

// Opens what the `source` of a spec describes, such as `{"path": "imagenet/train"}`. The first
// opening may take long, since it builds the dataset's index.
int32_t flatbatch_dataset_open(const char *source,
                               struct flatbatch_dataset **dataset,
                               struct flatbatch_error **error);

// Makes a dataset with a field for each of `count` columns, whose contiguous buffers are copied.
// Buffers that disagree with their layout or with each other are `FLATBATCH_ERROR_SPEC`.
int32_t flatbatch_dataset_from_columns(const struct flatbatch_column *const *columns,
                                       size_t count,
                                       struct flatbatch_dataset **dataset,
                                       struct flatbatch_error **error);

// Makes a dataset of the records of `from` at the `count` indices in `places`, in that order. An
// index past the last record is `FLATBATCH_ERROR_SPEC`.
int32_t flatbatch_dataset_select(const struct flatbatch_dataset *from,
                                 const uint64_t *places,
                                 size_t count,
                                 struct flatbatch_dataset **dataset,
                                 struct flatbatch_error **error);

// Makes a dataset of every `step`th record of `from`, from `start` up to but not including
// `stop`. `step` may be negative.
int32_t flatbatch_dataset_select_range(const struct flatbatch_dataset *from,
                                       int64_t start,
                                       int64_t stop,
                                       int64_t step,
                                       struct flatbatch_dataset **dataset,
                                       struct flatbatch_error **error);

// Gives an object with `records`, `fields` (a type for each name), `classes` and `warnings`.
int32_t flatbatch_dataset_describe(const struct flatbatch_dataset *dataset,
                                   struct flatbatch_text **json,
                                   struct flatbatch_error **error);

// Gives the `source` of a spec that opens this dataset again, or `null` if it is in memory.
int32_t flatbatch_dataset_source(const struct flatbatch_dataset *dataset,
                                 struct flatbatch_text **json,
                                 struct flatbatch_error **error);

// Frees a dataset.
void flatbatch_dataset_release(struct flatbatch_dataset *dataset);

// Checks a JSON spec, opens its source and starts the threads. Any mistake in the spec is found
// here, as `FLATBATCH_ERROR_SPEC`, and so is a batch that cannot fit in `memory_limit`.
int32_t flatbatch_loader_new(const char *spec,
                             struct flatbatch_loader **loader,
                             struct flatbatch_error **error);

// As `flatbatch_loader_new`, with options. They are not used after the call.
int32_t flatbatch_loader_new_with(const char *spec,
                                  const struct flatbatch_loader_options *options,
                                  struct flatbatch_loader **loader,
                                  struct flatbatch_error **error);

// Gives an object with `rank`, `world_size`, `steps` (an epoch's), `warnings` and `columns`:
// objects with `name`, `layout` (a number, as in `flatbatch_column`), `dtype`, `channels_last`,
// `views` (their number, or null) and `shape` (a row's extents, with null for those that vary).
int32_t flatbatch_loader_describe(const struct flatbatch_loader *loader,
                                  struct flatbatch_text **json,
                                  struct flatbatch_error **error);

// Gives the number of batches in an epoch, which is the same on every rank. With a `batcher`, epochs
// may differ, and this is the first one's.
int32_t flatbatch_loader_steps(const struct flatbatch_loader *loader,
                               uint64_t *steps,
                               struct flatbatch_error **error);

// Gives the number of batches that the next pass will have, which is fewer if it resumes an epoch.
int32_t flatbatch_loader_next_steps(const struct flatbatch_loader *loader,
                                    uint64_t *steps,
                                    struct flatbatch_error **error);

// Gives the epoch of the pass that is under way, or else of the next one. A pass is under way until
// its end or an error has been returned, or another position is chosen.
int32_t flatbatch_loader_epoch(const struct flatbatch_loader *loader,
                               uint64_t *epoch,
                               struct flatbatch_error **error);

// Makes the next pass begin at `step` of `epoch`. Step 0 of the epoch that a loaded state is in
// keeps that state's position. A step past the epoch's end is `FLATBATCH_ERROR_SPEC`.
int32_t flatbatch_loader_set_epoch(const struct flatbatch_loader *loader,
                                   uint64_t epoch,
                                   uint64_t step,
                                   struct flatbatch_error **error);

// Begins the next pass, and ends the one before. That one counts as an epoch if it gave a batch
// or an error.
int32_t flatbatch_loader_start_epoch(const struct flatbatch_loader *loader,
                                     struct flatbatch_error **error);

// Waits up to `timeout_ms` for the pass's next batch; a negative time waits for ever.
//
// Returns `FLATBATCH_OK` with a batch, `FLATBATCH_END_OF_EPOCH`, `FLATBATCH_TIMEOUT` or an error.
// Errors come in the order of the batches. One ends the pass, and the loader stays usable.
// Before `flatbatch_loader_start_epoch` it is `FLATBATCH_ERROR_USAGE`. While it waits, other calls
// that read or move the loader's position wait too; stopping and closing do not.
int32_t flatbatch_loader_next(const struct flatbatch_loader *loader,
                              int64_t timeout_ms,
                              struct flatbatch_batch **batch,
                              struct flatbatch_error **error);

// Gives the batch that is likely to come next, without waiting and without handing it out: the
// loader's position does not move. It is for starting a copy to a device early.
//
// Returns `FLATBATCH_TIMEOUT` if that batch is not ready, or has failed. Otherwise the batch has
// no warnings, and shares its memory and its `serial` with the one that `flatbatch_loader_next`
// gives, in this pass or the next, unless another position is chosen first. Release both.
int32_t flatbatch_loader_peek(const struct flatbatch_loader *loader,
                              struct flatbatch_batch **batch,
                              struct flatbatch_error **error);

// Gives the position after the last batch that was handed out: an object of a few numbers.
int32_t flatbatch_loader_state(const struct flatbatch_loader *loader,
                               struct flatbatch_text **json,
                               struct flatbatch_error **error);

// Makes the next pass go on from a saved state, at any world size, batch size or thread count.
// The state of another dataset or order is refused.
int32_t flatbatch_loader_load_state(const struct flatbatch_loader *loader,
                                    const char *state,
                                    struct flatbatch_error **error);

// Gives an object with `samples`, `skipped`, `bottleneck`, `seconds_elapsed`, `seconds_waited`,
// `seconds_waited_for_storage`, `cpu_seconds` by stage, `threads`, `io_threads`, `memory_planned`,
// `memory_in_use`, `memory_limit` and `batches_held`.
int32_t flatbatch_loader_stats(const struct flatbatch_loader *loader,
                               struct flatbatch_text **json,
                               struct flatbatch_error **error);

// Gives a list of the latest skipped records, each with its cause.
int32_t flatbatch_loader_errors(const struct flatbatch_loader *loader,
                                struct flatbatch_text **json,
                                struct flatbatch_error **error);

// As `flatbatch_loader_close`, but only tells the threads to stop, and does not wait for them. It
// is for a finalizer, or for a thread that holds a lock which a callback needs.
int32_t flatbatch_loader_stop(const struct flatbatch_loader *loader,
                              struct flatbatch_error **error);

// Stops the threads, waits for them, and frees the memory that nobody holds. A call that is
// waiting for a batch on another thread fails with `FLATBATCH_ERROR_USAGE`, as do later ones. It
// may be called again. On a loader's own thread, it does not wait.
int32_t flatbatch_loader_close(const struct flatbatch_loader *loader,
                               struct flatbatch_error **error);

// Closes a loader and frees it. Its batches and retained tensors stay valid.
void flatbatch_loader_release(struct flatbatch_loader *loader);

// Makes an op of the caller's callbacks. It takes `user_data` over, even if it fails.
int32_t flatbatch_op_new(const struct flatbatch_op_callbacks *callbacks,
                         struct flatbatch_op **op,
                         struct flatbatch_error **error);

// Frees an op.
void flatbatch_op_release(struct flatbatch_op *op);

// Gives a zeroed buffer for the callback's result, in row-major order and aligned for its dtype.
//
// `dtype` and `shape` must fit the declared type; text and bytes are uint8 with one axis. The
// buffer counts against `memory_limit`, and the library frees it. A later call replaces it. If
// memory runs out or the type does not fit, the sample fails for that reason: return the status.
int32_t flatbatch_sample_allocate(struct flatbatch_sample *sample,
                                  DLDataType dtype,
                                  const int64_t *shape,
                                  size_t axes,
                                  void **data,
                                  struct flatbatch_error **error);

// Gives the next 64 random bits of an op. They depend on the seed, the epoch, the record's index
// and the column, and on nothing else. In a source, this is `FLATBATCH_ERROR_USAGE`.
int32_t flatbatch_sample_random(struct flatbatch_sample *sample,
                                uint64_t *bits,
                                struct flatbatch_error **error);

// Says why a callback fails, and gives `status` back for it to return. `cause` is copied, and the
// loader adds the column and the record to it.
//
// `FLATBATCH_ERROR_DATA` marks a bad record, which `"on_error": "skip"` skips. No other status is
// ever skipped. One that is not an error becomes `FLATBATCH_ERROR_BUG`.
int32_t flatbatch_sample_fail(struct flatbatch_sample *sample, int32_t status, const char *cause);

// Makes a dataset of the caller's own records. It takes `user_data` over, even if it fails.
int32_t flatbatch_dataset_from_source(const struct flatbatch_source_callbacks *source,
                                      struct flatbatch_dataset **dataset,
                                      struct flatbatch_error **error);

// The location, the cause and the remedy, in UTF-8. It is valid until the error is released.
// A null error gives a fixed message.
const char *flatbatch_error_message(const struct flatbatch_error *error);

// Frees an error.
void flatbatch_error_release(struct flatbatch_error *error);

// The characters, in UTF-8 and ending in a NUL. They are valid until the text is released.
// A null text gives null.
const char *flatbatch_text_data(const struct flatbatch_text *text);

// Frees a text.
void flatbatch_text_release(struct flatbatch_text *text);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLATBATCH_H */
