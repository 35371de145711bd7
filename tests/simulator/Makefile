# Called by `provision`, once Intel's stack is in $(OUT)/usr.
CFLAGS ?= -O1 -g -Wall -Wextra

STACK := $(OUT)/usr/lib/x86_64-linux-gnu
LIBRARY = $(CC) $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -I. -I/usr/include/libdrm \
    -fPIC -fvisibility=hidden -shared -Wl,-soname,$(@F) -o $@.new $(filter %.c,$^)
# Programs may be using the old file, so the new one takes its place in one step.
REPLACE = mv $@.new $@

.PHONY: all
all: $(addprefix $(OUT)/,libsimulated_gpu.so metrics/libigdmd.so.1 metrics/libigdml.so.1 \
    icd/intel.icd run sequence)

$(OUT)/libsimulated_gpu.so: $(wildcard common/*.[ch] i915/*.[ch] xe/*.[ch])
	$(LIBRARY) -pthread -ldl
	$(REPLACE)

# Methods take arguments that they have no use for, and override a default in their table.
$(OUT)/metrics/libigdmd.so.1: $(filter-out %/igdml.c,$(wildcard metrics/*.[ch])) xe/uapi.h
	mkdir -p $(@D)
	$(LIBRARY) -Wno-unused-parameter -Wno-override-init
	$(REPLACE)

$(OUT)/metrics/libigdml.so.1: $(addprefix metrics/,igdml.c stream.c xe.c compute_basic.c) \
    $(wildcard metrics/*.h) xe/uapi.h
	mkdir -p $(@D)
	$(LIBRARY) -Wno-unused-parameter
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
