// The entry point of every generated kernel. `Grid::parameter` writes what it is given.

struct Job {
  uint64_t first_block;
  int64_t threads;
  Arguments arguments;
};

struct Launch {
  int* refusal;
  int64_t refusal_number;
  /// Those that are not used begin after the last block.
  Job jobs[job_capacity];
};

extern "C" __global__ void __launch_bounds__(block_threads) run(const __grid_constant__ Launch launch) {
  int found = 0;
  for (int step = job_capacity / 2; step > 0; step /= 2) {
    if (launch.jobs[found + step].first_block <= blockIdx.x) found += step;
  }
  const Job& job = launch.jobs[found];
  const int64_t thread = static_cast<int64_t>(blockIdx.x - job.first_block) * block_threads + threadIdx.x;
  if (thread < job.threads && !work(thread, job.arguments) && *launch.refusal == 0)
    *launch.refusal = static_cast<int>(launch.refusal_number);
}
