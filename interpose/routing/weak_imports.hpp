// A program may import a driver function weakly, and test its address to learn whether the driver has it. The
// loader finds Deft's export either way, so Deft puts back the null that the program would have got.
//
// That happens before main() for the libraries that the program starts with, and for one that it loads later
// at the thread's next dlsym, which is how it gets at that library's functions.
#pragma once

namespace deft::routing {

void clear_new_weak_imports();

}  // namespace deft::routing
