// A coverage-guided mutation fuzzer: fuzz SEED RUNS CRASH_FILE PROGRAM...
// The same arguments give the same runs. The last program is left in CRASH_FILE after an abort.
#include "sandbox.h"

#include "loops/view.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CORPUS = 1 << 15, MAX_SIZE = 1 << 14, PLANNED = 8192, WORK = 16384, BLOCKS = 400000 };

static hil_span corpus[MAX_CORPUS];
static size_t corpus_count, candidate_size;
static uint8_t candidate[MAX_SIZE], seen[COVERAGE_SIZE];
static const char *crash_path;
static uint64_t state;
static volatile unsigned long loaded, finished;

static uint64_t below(uint64_t limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 24) % limit;
}

static void save_crash(int signal_number) {
  FILE *file = fopen(crash_path, "wb");
  fwrite(candidate, 1, candidate_size, file);
  fclose(file);
  _Exit(128 + signal_number);
}

static int64_t edge_value(void) {
  uint64_t power = (uint64_t)1 << (below(2) ? below(33) : below(64));
  uint64_t value = below(2) ? below(10) : power + below(3) - 1;
  return (int64_t)(below(4) ? value : -value);
}

// Small words are mostly sizes, counts, arguments and value numbers. Changing them reaches the
// kernels, where changing an offset seldom gets past the reader.
static size_t pick_word(void) {
  size_t at = 0;
  for (int tries = below(4) ? 8 : 1; tries; tries--) {
    int32_t word;
    at = below(candidate_size / 4) * 4;
    memcpy(&word, candidate + at, 4);
    if (word > -4 && word < 16 && word != 4 && word != 8 && word != 12 && word) break;
  }
  return at;
}

static void mutate(void) {
  if (candidate_size < 16) return;
  size_t at = pick_word();
  int64_t value = edge_value();
  switch (below(16)) {
  case 0: candidate[below(candidate_size)] ^= (uint8_t)(1 << below(8)); break;
  case 1: candidate[below(candidate_size)] = (uint8_t)below(256); break;
  case 2 ... 3: candidate[below(candidate_size)] = (uint8_t)below(12); break;
  case 4 ... 6: candidate[at] += (uint8_t)(below(9) - 4); break;
  case 7 ... 8: memmove(candidate + at, candidate + pick_word(), 4); break;
  case 9 ... 11: memcpy(candidate + at, &value, 4); break;
  case 12 ... 14: memcpy(candidate + at, &value, at + 8 <= candidate_size ? 8 : 4); break;
  default:
    if (!below(8)) candidate_size = below(candidate_size);
  }
}

static void scramble_tensor(hil_tensor *tensor) {
  hil_tensor changed = *tensor;
  uint8_t *data = tensor->data;
  switch (below(6)) {
  case 0: changed.dtype = below(8) ? (uint8_t)below(8) : HIL_BOOL; break;
  case 1:
    changed.rank = (uint8_t)below(HIL_MAX_RANK + 1);
    for (int dim = 0; dim < changed.rank; dim++) {
      changed.dim_order[dim] = (uint8_t)dim;
      if (dim >= tensor->rank) changed.sizes[dim] = 1;
    }
    break;
  case 2:
    if (tensor->capacity >= 8)
      memcpy(data + below(tensor->capacity / 8) * 8, &(int64_t){edge_value()}, 8);
    break;
  case 3:
    changed.sizes[below(changed.rank + !changed.rank)] = 0; // Makes room for a huge size.
    // fall through
  default: changed.sizes[below(changed.rank + !changed.rank)] = (int32_t)edge_value();
  }
  if (tensor_bytes(&changed) <= changed.capacity) *tensor = changed;
}

// Changes loaded values in ways that a well-formed file could have. Every such run gets as far as
// the kernel, and can change a zero, which a file does not store.
static void scramble(void) {
  uint32_t count = 0;
  while (sandbox_value(count)) count++;
  for (uint64_t changes = count ? 1 + below(4) : 0; changes; changes--) {
    hil_value *value = (hil_value *)sandbox_value((uint32_t)below(count));
    if (!below(6))
      *value = *sandbox_value((uint32_t)below(count));
    else if (value->kind == HIL_KIND_TENSOR)
      scramble_tensor(value->tensor);
    else if (value->kind == HIL_KIND_LIST)
      value->list.count = (uint32_t)below(value->list.count + 1);
    else if (value->kind == HIL_KIND_BOOL)
      value->integer ^= 1;
    else if (value->kind == HIL_KIND_DOUBLE)
      value->real = (double)edge_value() / (double)edge_value();
    else
      *value = (hil_value){.kind = HIL_KIND_INT, .integer = edge_value()};
  }
}

// As the request loop does, writes every input and reads every output.
static void touch(hil_table table) {
  if (setjmp(on_refusal)) return;
  for (uint32_t index = 0;; index++) {
    hil_value value = *hil_runtime_read(table, index);
    if (table == HIL_INPUTS) hil_runtime_set_input(index, &value);
    if (value.kind != HIL_KIND_TENSOR) continue;
    size_t size = sandbox_tensor_bytes(value.tensor);
    static uint8_t copy[WORK];
    if (table == HIL_INPUTS)
      memset(value.tensor->data, 1, size);
    else
      memcpy(copy, value.tensor->data, size);
  }
}

typedef enum { IN_PLACE, ISOLATED, SCRAMBLED } mode;

static void execute(mode how) {
  blocks_left = BLOCKS;
  if (setjmp(on_refusal)) return;
  sandbox_load(candidate, candidate_size, "forward", PLANNED, WORK, how != IN_PLACE);
  loaded++;
  if (how == SCRAMBLED) scramble();
  touch(HIL_INPUTS);
  blocks_left = BLOCKS;
  if (!setjmp(on_refusal)) {
    sandbox_run();
    finished++;
  }
  blocks_left = BLOCKS;
  touch(HIL_OUTPUTS);
}

__attribute__((no_sanitize("address", "undefined"))) static bool found_new_edge(void) {
  bool found = false;
  for (size_t start = 0; start < COVERAGE_SIZE; start += 8) {
    uint64_t any;
    __builtin_memcpy(&any, coverage + start, 8);
    for (size_t edge = start; any && edge < start + 8; edge++) {
      found |= coverage[edge] && !seen[edge];
      seen[edge] |= coverage[edge];
      coverage[edge] = 0;
    }
  }
  return found;
}

static void try_candidate(mode how, bool keep) {
  execute(how);
  sandbox_close();
  if ((found_new_edge() || keep) && how != SCRAMBLED && corpus_count < MAX_CORPUS)
    corpus[corpus_count++] =
        (hil_span){memcpy(malloc(candidate_size), candidate, candidate_size), candidate_size};
}

int main(int argc, char **argv) {
  state = strtoull(argv[1], NULL, 10);
  unsigned long runs = strtoul(argv[2], NULL, 10);
  crash_path = argv[3];
  signal(SIGABRT, save_crash);
  for (int index = 4; index < argc; index++) {
    FILE *file = fopen(argv[index], "rb");
    candidate_size = fread(candidate, 1, sizeof candidate, file);
    fclose(file);
    try_candidate(ISOLATED, true);
    try_candidate(IN_PLACE, false);
  }
  loaded = finished = 0;
  for (unsigned long run = 0; run < runs; run++) {
    hil_span parent = corpus[below(corpus_count)];
    memcpy(candidate, parent.data, candidate_size = parent.size);
    mode how = (mode)below(3);
    for (uint64_t changes = how == SCRAMBLED ? 0 : 1 + below(1 + below(4)); changes; changes--)
      mutate();
    try_candidate(how, false);
  }
  unsigned long edges = 0;
  for (size_t edge = 0; edge < COVERAGE_SIZE; edge++) edges += seen[edge] != 0;
  printf("runs %lu loaded %lu finished %lu edges %lu corpus %zu\n", runs, loaded, finished, edges,
         corpus_count);
}
