#include "predictor/profile_file.hpp"
