/* Libraries that cannot serve as plugins, each for the reason that a FAULT_* macro picks. */
#include <stdlib.h>

#include "graft/pass.h"

#if defined(FAULT_wrong_abi)
GRAFT_MANIFEST("{\"name\": \"broken\", \"abi\": [7, 9], \"provides\": \"in a new form\"}");
#elif !defined(FAULT_no_manifest)
GRAFT_MANIFEST("{\"name\": \"broken\", \"provides\": [{\"kind\": \"pass\"}]}");
#endif

#if defined(FAULT_aborts_on_load) || defined(FAULT_wrong_abi)
__attribute__((constructor)) static void on_load(void) { abort(); }
#endif

#if defined(FAULT_missing_symbol)
const void* vendor_function(void);
#endif

#if !defined(FAULT_no_entry)
const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
#if defined(FAULT_missing_symbol)
  return vendor_function();
#else
  return NULL;
#endif
}
#endif
