#pragma once

namespace symgraph {

/// Calls the function of `set_interrupt_check` if that is due. It is cheap enough for a loop over nodes or steps.
void poll_interrupt();

}  // namespace symgraph
