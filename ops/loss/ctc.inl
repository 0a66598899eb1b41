// A label of n classes has 2n + 1 states: a blank before, between and after them. A path takes one state at each step.
// Each index is one sequence. Tables are (batch, time, states), and `symbols` is each state's class.

struct Lattice {
  int64_t time;
  int64_t states;
};

inline double log_of_zero() { return same_bits<double>(static_cast<uint64_t>(0xfff0000000000000)); }

/// The first state from which a path may reach this one. It may skip a blank between different classes.
inline int64_t earliest_source(const int64_t* symbols, int64_t state) {
  if (state < 2) return 0;
  return symbols[state] != symbols[state - 2] ? state - 2 : state - 1;
}

inline double log_sum_exp(const double* values, int64_t first, int64_t last) {
  double greatest = values[first];
  for (int64_t i = first + 1; i <= last; ++i) greatest = op_maximum(greatest, values[i]);
  if (greatest == log_of_zero()) return greatest;
  double total = 0;
  for (int64_t i = first; i <= last; ++i) total += exp(values[i] - greatest);
  return greatest + log(total);
}

/// Whether any path exists: a repeated class needs a step for the blank between.
inline bool label_fits(const int64_t* symbols, int64_t length, int64_t steps) {
  int64_t needed = length;
  for (int64_t i = 1; i < length; ++i) needed += symbols[2 * i + 1] == symbols[2 * i - 1] ? 1 : 0;
  return steps > 0 && needed <= steps;
}

/// `reached` gets the log-probability of all the paths up to each step and state.
inline void ctc_forward(int64_t index, const Lattice& p, const double* emitted, const int64_t* symbols,
                        const int64_t* steps, const int64_t* lengths, double* loss, double* reached) {
  emitted += index * p.time * p.states;
  reached += index * p.time * p.states;
  symbols += index * p.states;
  for (int64_t i = 0; i < p.time * p.states; ++i) reached[i] = log_of_zero();
  loss[index] = 0;
  if (!label_fits(symbols, lengths[index], steps[index])) return;

  const int64_t last = 2 * lengths[index];
  for (int64_t t = 0; t < steps[index]; ++t) {
    for (int64_t s = 0; s <= last && s < 2 * t + 2; ++s) {
      const double before = t == 0 ? 0 : log_sum_exp(reached + (t - 1) * p.states, earliest_source(symbols, s), s);
      reached[t * p.states + s] = before + emitted[t * p.states + s];
    }
  }
  loss[index] = -log_sum_exp(reached + (steps[index] - 1) * p.states, last > 0 ? last - 1 : 0, last);
}

/// `share` gets the part of the label's probability that passes each step and state. Going back from the end, each
/// state hands its share to its sources, in proportion to what they brought it.
inline void ctc_backward(int64_t index, const Lattice& p, const double* emitted, const int64_t* symbols,
                         const int64_t* steps, const int64_t* lengths, const double* loss, const double* reached,
                         double* share) {
  emitted += index * p.time * p.states;
  reached += index * p.time * p.states;
  share += index * p.time * p.states;
  symbols += index * p.states;
  for (int64_t i = 0; i < p.time * p.states; ++i) share[i] = 0;

  const int64_t last = 2 * lengths[index];
  for (int64_t t = steps[index] - 1; t >= 0; --t) {
    for (int64_t s = 0; s <= last; ++s) {
      const int64_t here = t * p.states + s;
      if (reached[here] == log_of_zero()) continue;
      if (t == steps[index] - 1 && s >= last - 1) share[here] = exp(reached[here] + loss[index]);
      if (t == 0 || share[here] == 0) continue;
      for (int64_t source = earliest_source(symbols, s); source <= s; ++source) {
        const int64_t there = (t - 1) * p.states + source;
        share[there] += share[here] * exp(reached[there] + emitted[here] - reached[here]);
      }
    }
  }
}
