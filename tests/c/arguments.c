// Every C function, with null and with wrong arguments.

#include "check.h"

#define SPEC FLATBATCH_ERROR_SPEC
#define USAGE FLATBATCH_ERROR_USAGE
#define MISUSED(function, ...) FAILS(USAGE, "null", function, __VA_ARGS__)
// What an output holds before a call that must set it to null.
#define STALE ((void *)8)

static const char *const spec = "{\"source\": {\"range\": 10}, \"columns\": {\"n\": \"_index\"}}";
static const DLDataType int64 = {kDLInt, 64, 1};

static flatbatch_dataset *ten_records(void) {
  flatbatch_dataset *dataset;
  OK(flatbatch_dataset_open, "{\"range\": 10}", &dataset);
  return dataset;
}

static void releasing_null_does_nothing(void) {
  flatbatch_batch_release(NULL);
  flatbatch_dataset_release(NULL);
  flatbatch_error_release(NULL);
  flatbatch_loader_release(NULL);
  flatbatch_op_release(NULL);
  flatbatch_tensor_release(NULL);
  flatbatch_text_release(NULL);
  CHECK(flatbatch_text_data(NULL) == NULL);
  CHECK(strstr(flatbatch_error_message(NULL), "null"));
  CHECK(flatbatch_abi_version() == FLATBATCH_ABI_VERSION && strchr(flatbatch_version(), '.'));
}

static void the_place_for_an_error_is_optional_and_is_cleared(void) {
  flatbatch_dataset *dataset = STALE;
  CHECK(flatbatch_dataset_open("{", &dataset, NULL) == SPEC && !dataset);
  flatbatch_error *error = STALE;
  CHECK(flatbatch_dataset_open("{\"range\": 1}", &dataset, &error) == FLATBATCH_OK && !error);
  flatbatch_dataset_release(dataset);
}

static void datasets_refuse_null_and_wrong_arguments(void) {
  flatbatch_dataset *ten = ten_records(), *made = STALE;
  MISUSED(flatbatch_dataset_open, NULL, &made);
  CHECK(!made);
  MISUSED(flatbatch_dataset_open, "{\"range\": 1}", NULL);
  FAILS(SPEC, "not valid JSON", flatbatch_dataset_open, "{", &made);
  FAILS(SPEC, "UTF-8", flatbatch_dataset_open, "\xff", &made);
  FAILS(SPEC, "Did you mean \"path\"", flatbatch_dataset_open, "{\"pth\": \"x\"}", &made);
  FAILS(FLATBATCH_ERROR_IO, "absent", flatbatch_dataset_open, "{\"path\": \"absent\"}", &made);

  const uint64_t places[] = {3, 10};
  MISUSED(flatbatch_dataset_select, NULL, places, 1, &made);
  MISUSED(flatbatch_dataset_select, ten, NULL, 1, &made);
  MISUSED(flatbatch_dataset_select, ten, places, 1, NULL);
  FAILS(USAGE, "impossibly long", flatbatch_dataset_select, ten, places, SIZE_MAX, &made);
  FAILS(SPEC, "10", flatbatch_dataset_select, ten, places, 2, &made);
  OK(flatbatch_dataset_select, ten, NULL, 0, &made);
  flatbatch_dataset_release(made);

  MISUSED(flatbatch_dataset_select_range, NULL, 0, 1, 1, &made);
  MISUSED(flatbatch_dataset_select_range, ten, 0, 1, 1, NULL);
  FAILS(SPEC, "", flatbatch_dataset_select_range, ten, 0, 5, 0, &made);
  FAILS(SPEC, "", flatbatch_dataset_select_range, ten, 0, 11, 1, &made);
  FAILS(SPEC, "", flatbatch_dataset_select_range, ten, INT64_MIN, INT64_MAX, 1, &made);

  flatbatch_text *text = STALE;
  MISUSED(flatbatch_dataset_describe, NULL, &text);
  CHECK(!text);
  MISUSED(flatbatch_dataset_describe, ten, NULL);
  MISUSED(flatbatch_dataset_source, NULL, &text);
  MISUSED(flatbatch_dataset_source, ten, NULL);
  OK(flatbatch_dataset_source, ten, &text);
  CHECK(strcmp(flatbatch_text_data(text), "{\"range\":10}") == 0);
  flatbatch_text_release(text);
  flatbatch_dataset_release(ten);
}

static void columns_that_disagree_with_themselves_are_refused(void) {
  int64_t numbers[] = {0, 9, 2}, three = 3, negative = -3, wide = 2;
  const DLTensor values = {numbers, {kDLCPU, 0}, 1, int64, &three, NULL, 0};
  const flatbatch_column good = {.size = sizeof good, .name = "x", .values = values};
  flatbatch_column column = good;
  const flatbatch_column *columns[] = {&column, NULL};
  flatbatch_dataset *made;
  MISUSED(flatbatch_dataset_from_columns, NULL, 1, &made);
  MISUSED(flatbatch_dataset_from_columns, columns, 2, &made);
  MISUSED(flatbatch_dataset_from_columns, columns, 1, NULL);
#define REFUSED(change, status, words)                                     \
  change;                                                                  \
  FAILS(status, words, flatbatch_dataset_from_columns, columns, 1, &made); \
  column = good
  REFUSED(column.size = 0, USAGE, "sizeof");
  REFUSED(column.name = NULL, USAGE, "null");
  REFUSED(column.values.data = NULL, USAGE, "null");
  REFUSED(column.values.shape = NULL, USAGE, "null");
  REFUSED(column.values.shape = &negative, SPEC, "negative");
  REFUSED(column.values.strides = &wide, SPEC, "contiguous");
  REFUSED(column.values.ndim = 99, SPEC, "axes");
  REFUSED(column.values.dtype.bits = 7, SPEC, "dtype");
  REFUSED(column.values.device.device_type = kDLCUDA, SPEC, "host");
  REFUSED((column.layout = FLATBATCH_RAGGED, column.offsets = values), SPEC, "must rise");
  OK(flatbatch_dataset_from_columns, columns, 1, &made);
  flatbatch_dataset_release(made);
}

static void loaders_refuse_null_and_wrong_arguments(void) {
  flatbatch_loader *loader = STALE;
  MISUSED(flatbatch_loader_new, NULL, &loader);
  CHECK(!loader);
  MISUSED(flatbatch_loader_new, spec, NULL);
  FAILS(SPEC, "JSON object", flatbatch_loader_new, "[]", &loader);
  FAILS(SPEC, "\"source\"", flatbatch_loader_new, "{\"columns\": [\"_index\"]}", &loader);
  FAILS(FLATBATCH_ERROR_MEMORY_LIMIT, "memory_limit", flatbatch_loader_new,
        "{\"source\": {\"range\": 9}, \"columns\": [\"_index\"], \"memory_limit\": 9}", &loader);

  flatbatch_loader_options options = {0};
  MISUSED(flatbatch_loader_new_with, spec, NULL, &loader);
  FAILS(USAGE, "sizeof", flatbatch_loader_new_with, spec, &options, &loader);
  options = (flatbatch_loader_options){.size = sizeof options, .op_count = 1};
  MISUSED(flatbatch_loader_new_with, spec, &options, &loader);
  options.ops = (const flatbatch_op *[]){NULL};
  MISUSED(flatbatch_loader_new_with, spec, &options, &loader);
  options = (flatbatch_loader_options){.size = sizeof options, .hooks = &(flatbatch_hooks){0}};
  FAILS(USAGE, "sizeof", flatbatch_loader_new_with, spec, &options, &loader);
  options.hooks = NULL;
  MISUSED(flatbatch_loader_new_with, NULL, &options, &loader);
  MISUSED(flatbatch_loader_new_with, spec, &options, NULL);
  OK(flatbatch_loader_new_with, spec, &options, &loader);

  flatbatch_text *text;
  flatbatch_batch *batch = STALE;
  uint64_t steps = 7;
  MISUSED(flatbatch_loader_describe, NULL, &text);
  MISUSED(flatbatch_loader_describe, loader, NULL);
  MISUSED(flatbatch_loader_errors, NULL, &text);
  MISUSED(flatbatch_loader_errors, loader, NULL);
  MISUSED(flatbatch_loader_state, NULL, &text);
  MISUSED(flatbatch_loader_state, loader, NULL);
  MISUSED(flatbatch_loader_stats, NULL, &text);
  MISUSED(flatbatch_loader_stats, loader, NULL);
  MISUSED(flatbatch_loader_steps, NULL, &steps);
  CHECK(steps == 0);
  MISUSED(flatbatch_loader_steps, loader, NULL);
  MISUSED(flatbatch_loader_next_steps, NULL, &steps);
  MISUSED(flatbatch_loader_next_steps, loader, NULL);
  MISUSED(flatbatch_loader_epoch, NULL, &steps);
  MISUSED(flatbatch_loader_epoch, loader, NULL);
  MISUSED(flatbatch_loader_set_epoch, NULL, 0, 0);
  FAILS(SPEC, "no step 11", flatbatch_loader_set_epoch, loader, 0, 11);
  MISUSED(flatbatch_loader_load_state, NULL, "{}");
  MISUSED(flatbatch_loader_load_state, loader, NULL);
  FAILS(SPEC, "missing", flatbatch_loader_load_state, loader, "{}");
  MISUSED(flatbatch_loader_start_epoch, NULL);
  MISUSED(flatbatch_loader_next, NULL, 0, &batch);
  CHECK(!batch);
  MISUSED(flatbatch_loader_next, loader, 0, NULL);
  FAILS(USAGE, "no epoch", flatbatch_loader_next, loader, 0, &batch);
  MISUSED(flatbatch_loader_peek, NULL, &batch);
  MISUSED(flatbatch_loader_peek, loader, NULL);
  FAILS(FLATBATCH_TIMEOUT, "", flatbatch_loader_peek, loader, &batch);
  MISUSED(flatbatch_loader_stop, NULL);
  MISUSED(flatbatch_loader_close, NULL);

  OK(flatbatch_loader_stop, loader);
  FAILS(USAGE, "closed", flatbatch_loader_start_epoch, loader);
  FAILS(USAGE, "closed", flatbatch_loader_next, loader, -1, &batch);
  FAILS(USAGE, "closed", flatbatch_loader_peek, loader, &batch);
  OK(flatbatch_loader_close, loader);
  OK(flatbatch_loader_close, loader);
  flatbatch_loader_release(loader);
}

static void batches_refuse_null_and_wrong_arguments(void) {
  flatbatch_loader *loader;
  flatbatch_batch *batch;
  OK(flatbatch_loader_new, spec, &loader);
  OK(flatbatch_loader_start_epoch, loader);
  OK(flatbatch_loader_next, loader, INT64_MAX, &batch);
  flatbatch_loader_release(loader);

  flatbatch_batch_info info = {.size = sizeof info};
  MISUSED(flatbatch_batch_describe, NULL, &info);
  MISUSED(flatbatch_batch_describe, batch, NULL);
  info.size = 12;
  FAILS(USAGE, "sizeof", flatbatch_batch_describe, batch, &info);

  size_t index;
  MISUSED(flatbatch_batch_find, NULL, "n", &index);
  MISUSED(flatbatch_batch_find, batch, NULL, &index);
  MISUSED(flatbatch_batch_find, batch, "n", NULL);
  FAILS(SPEC, "The choices are: n", flatbatch_batch_find, batch, "m", &index);

  flatbatch_column column = {.size = sizeof column};
  MISUSED(flatbatch_batch_column, NULL, 0, &column);
  MISUSED(flatbatch_batch_column, batch, 0, NULL);
  FAILS(SPEC, "no column 1", flatbatch_batch_column, batch, 1, &column);
  column.size = SIZE_MAX;
  FAILS(USAGE, "sizeof", flatbatch_batch_column, batch, 0, &column);

  DLManagedTensorVersioned *tensor = STALE;
  MISUSED(flatbatch_batch_retain, NULL, 0, FLATBATCH_VALUES, &tensor);
  CHECK(!tensor);
  MISUSED(flatbatch_batch_retain, batch, 0, FLATBATCH_VALUES, NULL);
  FAILS(SPEC, "no column 1", flatbatch_batch_retain, batch, 1, FLATBATCH_VALUES, &tensor);
  FAILS(SPEC, "no part", flatbatch_batch_retain, batch, 0, FLATBATCH_OFFSETS, &tensor);
  FAILS(SPEC, "no part", flatbatch_batch_retain, batch, 0, -1, &tensor);

  const char *message;
  MISUSED(flatbatch_batch_warning, NULL, 0, &message);
  MISUSED(flatbatch_batch_warning, batch, 0, NULL);
  FAILS(SPEC, "no warning 0", flatbatch_batch_warning, batch, 0, &message);
  flatbatch_batch_release(batch);
}

static void count(void *counter) { ++*(int *)counter; }

// Tries each wrong call that a callback can make, and then gives its record's number.
static int32_t read_awkwardly(void *data, uint64_t record, size_t field, flatbatch_sample *sample) {
  (void)data, (void)field;
  const int64_t one = 1;
  void *room = STALE;
  uint64_t bits;
  MISUSED(flatbatch_sample_allocate, NULL, int64, NULL, 0, &room);
  CHECK(!room);
  MISUSED(flatbatch_sample_allocate, sample, int64, NULL, 1, &room);
  MISUSED(flatbatch_sample_allocate, sample, int64, NULL, 0, NULL);
  const DLDataType int8 = {kDLInt, 8, 1};
  FAILS(FLATBATCH_ERROR_BUG, "dtype", flatbatch_sample_allocate, sample, int8, NULL, 0, &room);
  FAILS(FLATBATCH_ERROR_BUG, "shape [1]", flatbatch_sample_allocate, sample, int64, &one, 1, &room);
  MISUSED(flatbatch_sample_random, NULL, &bits);
  MISUSED(flatbatch_sample_random, sample, NULL);
  FAILS(USAGE, "in an op", flatbatch_sample_random, sample, &bits);
  CHECK(flatbatch_sample_fail(NULL, FLATBATCH_ERROR_DATA, "why") == USAGE);
  CHECK(flatbatch_sample_fail(sample, FLATBATCH_ERROR_DATA, NULL) == USAGE);
  CHECK(flatbatch_sample_fail(sample, FLATBATCH_OK, "\xff") == FLATBATCH_ERROR_BUG);
  OK(flatbatch_sample_allocate, sample, int64, NULL, 0, &room);
  *(int64_t *)room = 40 + (int64_t)record;
  return FLATBATCH_OK;
}

static void sources_and_samples_refuse_null_and_wrong_arguments(void) {
  int destroyed = 0, given = 0;
  const flatbatch_source_callbacks good = {
      sizeof good, &destroyed, count, 1, "{\"x\": \"int64\"}", read_awkwardly, 0};
  flatbatch_source_callbacks source = good;
  flatbatch_dataset *dataset;
  MISUSED(flatbatch_dataset_from_source, NULL, &dataset);
#define NO_SOURCE(change, status, words, place)                        \
  change;                                                              \
  FAILS(status, words, flatbatch_dataset_from_source, &source, place); \
  CHECK(destroyed == ++given);                                         \
  source = good
  NO_SOURCE(source = good, USAGE, "null", NULL);
  NO_SOURCE(source.read = NULL, USAGE, "null", &dataset);
  NO_SOURCE(source.fields = NULL, USAGE, "null", &dataset);
  NO_SOURCE(source.fields = "[]", SPEC, "object of types", &dataset);
  NO_SOURCE(source.fields = "{\"x\": \"float\"}", SPEC, "field \"x\"", &dataset);
  NO_SOURCE(source.fields = "{\"x\": \"int8[-1]\"}", SPEC, "not a type", &dataset);
  NO_SOURCE(source.fields = "{\"_index\": \"int8\"}", SPEC, "already", &dataset);
  NO_SOURCE(source.records = UINT64_MAX, SPEC, "int64", &dataset);

  OK(flatbatch_dataset_from_source, &source, &dataset);
  const flatbatch_loader_options options = {.size = sizeof options, .dataset = dataset};
  flatbatch_loader *loader;
  flatbatch_batch *batch;
  flatbatch_column column = {.size = sizeof column};
  OK(flatbatch_loader_new_with, "{\"columns\": [\"x\"]}", &options, &loader);
  flatbatch_dataset_release(dataset);
  OK(flatbatch_loader_start_epoch, loader);
  OK(flatbatch_loader_next, loader, -1, &batch);
  OK(flatbatch_batch_column, batch, 0, &column);
  CHECK(*(const int64_t *)column.values.data == 40 && destroyed == given);
  flatbatch_loader_release(loader);
  CHECK(destroyed == given + 1);
  flatbatch_batch_release(batch);
}

static int32_t never(void *data, const DLTensor *input, flatbatch_sample *sample) {
  (void)data, (void)input, (void)sample;
  abort();
}

static void ops_and_hooks_are_destroyed_once_when_they_are_refused(void) {
  int destroyed = 0, given = 0;
  const flatbatch_op_callbacks good = {sizeof good, &destroyed, count, "own",
                                       "text",      "text",     never, 0};
  flatbatch_op_callbacks callbacks = good;
  flatbatch_op *op;
  MISUSED(flatbatch_op_new, NULL, &op);
#define NO_OP(change, status, words, place)                  \
  change;                                                    \
  FAILS(status, words, flatbatch_op_new, &callbacks, place); \
  CHECK(destroyed == ++given);                               \
  callbacks = good
  NO_OP(callbacks = good, USAGE, "null", NULL);
  NO_OP(callbacks.name = NULL, USAGE, "null", &op);
  NO_OP(callbacks.input = NULL, USAGE, "null", &op);
  NO_OP(callbacks.output = NULL, USAGE, "null", &op);
  NO_OP(callbacks.apply = NULL, USAGE, "null", &op);
  NO_OP(callbacks.output = "int8[1,1,1,1,1,1,1,1,1,1,1,1]", SPEC, "op \"own\"", &op);

  OK(flatbatch_op_new, &callbacks, &op);
  const flatbatch_op *ops[] = {op};
  const flatbatch_hooks hooks = {.size = sizeof hooks, .user_data = &destroyed, .destroy = count};
  const flatbatch_loader_options options = {
      .size = sizeof options, .ops = ops, .op_count = 1, .hooks = &hooks};
  flatbatch_loader *loader;
  MISUSED(flatbatch_loader_new_with, spec, &options, NULL);
  CHECK(destroyed == ++given);
  FAILS(SPEC, "op 1 (own): it takes text, but gets int64", flatbatch_loader_new_with,
        "{\"source\": {\"range\": 1},"
        " \"columns\": [{\"field\": \"_index\", \"ops\": [{\"op\": \"own\"}]}]}",
        &options, &loader);
  CHECK(destroyed == ++given);
  flatbatch_op_release(op);
  CHECK(destroyed == ++given);
}

// Each struct gets exactly its stated size from the heap, where the sanitizer sees any overstep.
static void *cut_short(const void *whole, size_t size) {
  size_t *cut = memcpy(malloc(size), whole, size);
  *cut = size;
  return cut;
}

static void a_caller_with_shorter_or_longer_structs_still_works(void) {
  flatbatch_dataset *ten = ten_records();
  const flatbatch_loader_options whole = {.dataset = ten};
  flatbatch_loader_options *options = cut_short(&whole, offsetof(flatbatch_loader_options, quiet));
  flatbatch_loader *loader;
  flatbatch_batch *batch;
  OK(flatbatch_loader_new_with, "{\"columns\": [\"_index\"], \"batch_size\": 4}", options, &loader);
  OK(flatbatch_loader_start_epoch, loader);
  OK(flatbatch_loader_next, loader, -1, &batch);

  const size_t with_rows = offsetof(flatbatch_batch_info, columns);
  size_t *info = cut_short(&(flatbatch_batch_info){0}, with_rows);
  OK(flatbatch_batch_describe, batch, (flatbatch_batch_info *)info);
  CHECK(info[0] == with_rows && info[1] == 4);
  flatbatch_column *column = cut_short(&(flatbatch_column){0}, offsetof(flatbatch_column, offsets));
  OK(flatbatch_batch_column, batch, 0, column);
  CHECK(((const int64_t *)column->values.data)[3] == 3);

  struct {
    flatbatch_batch_info known;
    uint64_t later;
  } longer = {{.size = sizeof longer}, 77};
  OK(flatbatch_batch_describe, batch, &longer.known);
  CHECK(longer.known.rows == 4 && longer.known.columns == 1 && longer.later == 77);

  struct {
    flatbatch_loader_options known;
    uint64_t later;
  } newer = {{.size = sizeof newer, .dataset = ten}, 1};
  flatbatch_loader *other;
  const char *spec = "{\"columns\": [\"_index\"]}";
  FAILS(USAGE, "newer libflatbatch", flatbatch_loader_new_with, spec, &newer.known, &other);
  newer.later = 0;
  OK(flatbatch_loader_new_with, spec, &newer.known, &other);
  flatbatch_loader_release(other);

  free(options), free(info), free(column);
  flatbatch_batch_release(batch);
  flatbatch_loader_release(loader);
  flatbatch_dataset_release(ten);
}

int main(int argc, char **argv) {
  RUN(releasing_null_does_nothing)
  RUN(the_place_for_an_error_is_optional_and_is_cleared)
  RUN(datasets_refuse_null_and_wrong_arguments)
  RUN(columns_that_disagree_with_themselves_are_refused)
  RUN(loaders_refuse_null_and_wrong_arguments)
  RUN(batches_refuse_null_and_wrong_arguments)
  RUN(sources_and_samples_refuse_null_and_wrong_arguments)
  RUN(ops_and_hooks_are_destroyed_once_when_they_are_refused)
  RUN(a_caller_with_shorter_or_longer_structs_still_works)
  return 0;
}
