#include "symgraph/train/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

namespace symgraph {
namespace {

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// A line that wrapped could not be overwritten, so it is cut to the terminal's width.
void replace_line(std::string_view text) {
  std::fputs(fmt::format("\r{:.{}}\x1b[K", text, terminal_columns() - 1).c_str(), stderr);
}

}  // namespace

ProgressBar::ProgressBar(std::string label, int64_t total)
    : label_(std::move(label)),
      total_(std::max<int64_t>(total, 1)),
      visible_(isatty(STDERR_FILENO) != 0),
      started_(seconds_now()) {}

ProgressBar::~ProgressBar() {
  if (visible_ && done_ > 0) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::advance(std::string_view note) {
  constexpr int width = 24;
  constexpr double seconds_between_drawings = 0.1;
  done_ = std::min(done_ + 1, total_);
  const double now = seconds_now();
  if (!visible_ || (now < next_drawing_ && done_ < total_)) return;
  next_drawing_ = now + seconds_between_drawings;
  const double fraction = static_cast<double>(done_) / static_cast<double>(total_);
  const double seconds_left = (now - started_) * (1 - fraction) / fraction;
  const std::string bar(static_cast<size_t>(fraction * width), '#');
  replace_line(
      fmt::format("{} [{:.<{}}] {}/{}  {:.0f} s left  {}", label_, bar, width, done_, total_, seconds_left, note));
}

}  // namespace symgraph
