/// A GPU takes 4 KB of parameters.
constexpr int64_t literal_length = 128;

struct Literal {
  int64_t integers[literal_length];
  double reals[literal_length];
};

template <class T>
inline void write_literal(int64_t i, const Literal& literal, T* values) {
  values[i] = literal.integers[i] != 0 ? static_cast<T>(literal.integers[i]) : static_cast<T>(literal.reals[i]);
}
