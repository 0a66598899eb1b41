struct NoParameters {
  int64_t unused;
};

inline bool refuse_flagged(int64_t i, const NoParameters& /*p*/, const float* flag, float* passed) {
  passed[i] = 1;
  return flag[i] == 0;
}
