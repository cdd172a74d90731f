// Imports the driver's functions by symbol. It is a module of its own, loaded locally like a compiled
// kernel launcher, so that on the other routes libcuda stays out of the global scope, as it does with cudart.
#include <map>
#include <string>

#include "tests/apps/functions.hpp"

// Weak, because an older driver lacks the newest functions.
#define PRAGMA(text) _Pragma(#text)
#define WEAK_PLAIN(symbol, ...) PRAGMA(weak symbol)
#define WEAK_TWINS(symbol, name, first, last, suffix) WEAK_PLAIN(symbol) WEAK_PLAIN(symbol##suffix)
CLIENT_FUNCTIONS(WEAK_PLAIN, WEAK_TWINS)

#define IMPORT_PLAIN(symbol, ...) {#symbol, reinterpret_cast<void*>(&(symbol))},
#define IMPORT_TWINS(symbol, name, first, last, suffix) IMPORT_PLAIN(symbol) IMPORT_PLAIN(symbol##suffix)

extern "C" void* imported_function(const char* symbol) {
    static const std::map<std::string, void*> imports{CLIENT_FUNCTIONS(IMPORT_PLAIN, IMPORT_TWINS)};
    return imports.at(symbol);
}
