// Writes the values of every column of two epochs of the spec that it is given.

#include "check.h"

int main(int argc, char **argv) {
  flatbatch_loader *loader;
  CHECK(argc == 2);
  OK(flatbatch_loader_new, argv[1], &loader);
  for (int epoch = 0; epoch < 2; epoch++) {
    OK(flatbatch_loader_start_epoch, loader);
    flatbatch_batch *batch;
    while (flatbatch_loader_next(loader, -1, &batch, NULL) == FLATBATCH_OK) {
      flatbatch_column column = {.size = sizeof column};
      for (size_t at = 0; flatbatch_batch_column(batch, at, &column, NULL) == FLATBATCH_OK; at++) {
        size_t count = 1;
        for (int axis = 0; axis < column.values.ndim; axis++) count *= column.values.shape[axis];
        fwrite(column.values.data, column.values.dtype.bits / 8, count, stdout);
      }
      flatbatch_batch_release(batch);
    }
  }
  flatbatch_loader_release(loader);
  return 0;
}
