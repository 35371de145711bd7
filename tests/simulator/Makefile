# Called by `provision`, once Intel's stack is in $(OUT)/usr.
CFLAGS ?= -O1 -g -Wall -Wextra

STACK := $(OUT)/usr/lib/x86_64-linux-gnu
LIBRARY = $(CC) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -I. -I/usr/include/libdrm \
    -fPIC -fvisibility=hidden -shared -Wl,-soname,$(@F) -o $@.new $(filter %.c,$^)
# Programs may be using the old file, so the new one takes its place in one step.
REPLACE = mv $@.new $@

# Each library has a copy for the second GPU.
DRIVER := $(OUT)/libsimulated_gpu.so $(OUT)/libsimulated_gpu-second.so
DISCOVERY := $(OUT)/metrics/libigdmd.so.1 $(OUT)/metrics/libigdmd-second.so
QUERIES := $(OUT)/metrics/libigdml.so.1 $(OUT)/metrics/libigdml-second.so
%-second.so: CFLAGS += -DGPU=1

.PHONY: all
all: $(DRIVER) $(DISCOVERY) $(QUERIES) $(addprefix $(OUT)/,icd/intel.icd run sequence)

$(DRIVER): $(wildcard common/*.[ch] i915/*.[ch] xe/*.[ch])
	$(LIBRARY) -pthread -ldl
	$(REPLACE)

# Methods take arguments that they have no use for, and override a default in their table.
$(DISCOVERY): $(filter-out %/igdml.c,$(wildcard metrics/*.[ch])) xe/uapi.h
	mkdir -p $(@D)
	$(LIBRARY) -Wno-unused-parameter -Wno-override-init -ldl
	$(REPLACE)

$(QUERIES): $(addprefix metrics/,igdml.c query_set.c stream.c xe.c compute_basic.c) \
    $(wildcard metrics/*.h) xe/uapi.h
	mkdir -p $(@D)
	$(LIBRARY) -Wno-unused-parameter -ldl
	$(REPLACE)

$(OUT)/icd/intel.icd:
	mkdir -p $(@D)
	echo $(STACK)/intel-opencl/libigdrcl.so > $@

$(OUT)/run: run
	install run $@.new
	$(REPLACE)

$(OUT)/sequence: ../workloads/sequence.c
	$(CC) $(CFLAGS) -I$(OUT)/usr/include -o $@.new $< -L$(STACK) -Wl,-rpath-link,$(STACK) -lze_loader
	$(REPLACE)
