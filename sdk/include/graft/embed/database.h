/* The functions of tune.h on databases, for a caller that may want to stop them. They wait for up
 * to a minute while another process holds a database. A merge that is cancelled adds nothing. */
#ifndef GRAFT_EMBED_DATABASE_H
#define GRAFT_EMBED_DATABASE_H

#include "graft/embed/session.h"

GRAFT_API graft_code graft_database_merge_cancellable(graft_str target, const graft_str* sources,
                                                      uint64_t source_count,
                                                      graft_cancellation cancellation);

GRAFT_API graft_code graft_database_export_cancellable(graft_str database,
                                                       graft_cancellation cancellation,
                                                       graft_writer lines);

#endif
