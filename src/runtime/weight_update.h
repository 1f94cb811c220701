#pragma once

#include <map>
#include <span>
#include <vector>

#include "runtime/weight_store.h"
#include "target/mover.h"

namespace roost {

/// New values for some of a store's origins, brought to where they can be moved into its slots. Reading,
/// computing, converting and allocating all happen in `stage`.
class WeightUpdate {
 public:
  /// If `is_live`, the slots hold values that must survive a failure, so after `check` no commit may fail.
  WeightUpdate(const WeightStore& store, const WeightStore::Changes& changes, bool is_live)
      : store_(store), changes_(changes), is_live_(is_live) {}

  /// Has the new values of the result's operands kept, once they are staged.
  void will_compute(size_t result);
  /// Takes either weights and literals, or results.
  void stage(std::span<const size_t> origins);
  /// Throws WeightError for a value that would overflow in `commit`.
  void check() const;
  void commit() const;

 private:
  /// An origin's value, as some of its pieces will read it.
  struct Form {
    size_t origin;
    Device device;
    DType piece_dtype;
    Tensor tensor;
    /// Unless it is used where it lies, it is copied from the host as this.
    std::optional<DType> uploaded_as = std::nullopt;
  };
  struct Moves {
    std::vector<Move> moves;
    std::vector<size_t> origins;
  };

  std::vector<Tensor> read(std::span<const size_t> origins) const;
  std::vector<Tensor> compute(std::span<const size_t> results);
  Tensor operand(size_t origin) const;
  Form choose_form(size_t origin, Tensor value, const WeightProgram::Piece& piece) const;
  void upload(std::vector<Form>& forms);
  void add_moves(const Form& form);

  const WeightSource* source_of(size_t origin) const;
  bool is_checked(size_t origin, DType from, DType to) const;
  Tensor checked_conversion(size_t origin, const Tensor& dense, DType dtype) const;

  void run(const std::map<Device, Moves>& by_device) const;

  const WeightStore& store_;
  const WeightStore::Changes& changes_;
  bool is_live_;
  /// The weights that results need, in the dtypes of their nodes.
  std::map<size_t, std::optional<Tensor>> operands_;
  std::map<Device, Moves> checks_;
  std::map<Device, Moves> commits_;
  /// What the moves read.
  std::vector<Tensor> held_;
  std::vector<const WeightSource*> unconfirmed_;
};

}  // namespace roost
