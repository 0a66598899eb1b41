#pragma once

/// Marks what the shared library exports: all that a public header declares.
#define SYMGRAPH_API [[gnu::visibility("default")]]
