// Reductions and scans across the work-items that share a row, through local memory. The row's items form
// teams: the last of each team folds the team's values, then every item folds the teams' totals. Values are
// read only before the second barrier and totals only after it, so one fold can follow another at once.

typedef union {
  uchar of_bool;
  long of_int64;
  float of_float32;
  WITH_FLOAT64(double of_float64;)
} Slot;

#define ROW_MEMORY(threads)                                       \
  __local Slot values[threads], totals[threads];                  \
  enum { team_size = row_threads < 16 ? row_threads : 16 };       \
  const int item = get_local_id(0), teammates = item % team_size, \
            row_start = item - item % row_threads

// `result` becomes the fold of itself and of the slots from `first` up to `end`, `stride` apart.
#define FOLD_SLOTS(type, op, result, slots, first, end, stride) \
  for (int at = (first); at < (end); at += (stride)) result = op##_##type(result, slots[at].of_##type)

#define SHARE_TOTALS(type, op, value, meanwhile)                      \
  values[item].of_##type = value;                                     \
  barrier(CLK_LOCAL_MEM_FENCE);                                       \
  meanwhile;                                                          \
  if (teammates == team_size - 1) {                                   \
    type total = value;                                               \
    FOLD_SLOTS(type, op, total, values, item - teammates, item, 1);   \
    totals[item - teammates].of_##type = total;                       \
  }                                                                   \
  barrier(CLK_LOCAL_MEM_FENCE)

#define FOLD_TOTALS(type, op, result)   \
  result = totals[row_start].of_##type; \
  FOLD_SLOTS(type, op, result, totals, row_start + team_size, row_start + row_threads, team_size)

// Every item of the row gets the result.
#define REDUCE_ROW(type, op, value)  \
  if (row_threads > 1) {             \
    SHARE_TOTALS(type, op, value, ); \
    FOLD_TOTALS(type, op, value);    \
  }

// Scans a run of one element for each item. `carry` is the fold of all that came before, and is brought up to
// date.
#define SCAN_ROW(type, op, run, carry, identity)                                                    \
  {                                                                                                 \
    type before = identity, whole;                                                                  \
    SHARE_TOTALS(type, op, run[0], FOLD_SLOTS(type, op, before, values, item - teammates, item, 1)); \
    FOLD_SLOTS(type, op, before, totals, row_start, item - teammates, team_size);                   \
    FOLD_TOTALS(type, op, whole);                                                                   \
    run[0] = op##_##type(carry, op##_##type(before, run[0]));                                       \
    carry = op##_##type(carry, whole);                                                              \
  }
