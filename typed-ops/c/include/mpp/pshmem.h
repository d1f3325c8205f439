#include "../pshmem.h"
