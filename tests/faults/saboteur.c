/* The manifest of one saboteur, which NAME and PROVIDES pick. sabotage.cpp has the code of all. */
#include "graft/plugin.h"

GRAFT_MANIFEST("{\"name\": \"" NAME "\", \"provides\": " PROVIDES "}");

const char* saboteur_name(void) { return NAME; }
