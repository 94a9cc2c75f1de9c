// Reads one epoch of a folder of images, and prints each batch's shape and first path.
//
//   cc read.c -o read $(pkg-config --cflags --libs flatbatch)
//   ./read imagenet/train

#include <flatbatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// The folder's name is put between quotes as it is.
static const char spec_format[] =
    "{\"source\": {\"path\": \"%s\"}, \"batch_size\": 16, \"shuffle\": true, \"columns\": {"
    "  \"image\": {\"field\": \"image\", \"ops\": ["
    "    {\"op\": \"decode_image\"}, {\"op\": \"random_resized_crop\", \"size\": 224}]},"
    "  \"path\": \"path\"}}";
enum { IMAGE, PATH };

static flatbatch_error *error;

static int32_t check(int32_t status) {
  if (status >= 0) return status;
  fprintf(stderr, "%s\n", flatbatch_error_message(error));
  flatbatch_error_release(error);
  exit(1);
}

int main(int argc, char **argv) {
  char spec[8192];
  if (argc != 2 || snprintf(spec, sizeof spec, spec_format, argv[1]) >= (int)sizeof spec) {
    fprintf(stderr, "usage: read FOLDER\n");
    return 2;
  }
  flatbatch_loader *loader;
  check(flatbatch_loader_new(spec, &loader, &error));
  check(flatbatch_loader_start_epoch(loader, &error));

  flatbatch_batch *batch;
  while (check(flatbatch_loader_next(loader, -1, &batch, &error)) == FLATBATCH_OK) {
    flatbatch_column image = {.size = sizeof image}, path = {.size = sizeof path};
    check(flatbatch_batch_column(batch, IMAGE, &image, &error));
    check(flatbatch_batch_column(batch, PATH, &path, &error));

    const int64_t *shape = image.values.shape, *offsets = path.offsets.data;
    printf("[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "] %.*s\n", shape[0], shape[1],
           shape[2], shape[3], (int)offsets[1], (const char *)path.values.data);
    flatbatch_batch_release(batch);
  }
  flatbatch_loader_release(loader);
  return 0;
}
