/* The API of libgraft, for programs that compile and run models. docs/embedding.md is its guide.
 *
 * Rules for every function:
 * - It returns GRAFT_OK or a code. A failure changes nothing, and graft_last_error says why.
 * - It may be called from any thread, and on one object from several at once, unless it says not.
 * - Objects keep alive what they need, so they may be released in any order. NULL may be released.
 * - Options that set a member which this release does not know are GRAFT_UNSUPPORTED.
 * - Text goes to a writer piece by piece, before the function returns. */
#ifndef GRAFT_EMBED_H
#define GRAFT_EMBED_H

#include "graft/embed/compile.h"
#include "graft/embed/crash.h"
#include "graft/embed/database.h"
#include "graft/embed/model.h"
#include "graft/embed/pass_context.h"
#include "graft/embed/session.h"
#include "graft/embed/state.h"
#include "graft/embed/tune.h"

#endif
