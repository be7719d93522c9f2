# The same application by plain Make, with all objects in one folder.
CC := arm-none-eabi-gcc
CXX := arm-none-eabi-g++
CFLAGS := -mcpu=cortex-m55 -mthumb -mfloat-abi=hard -O2 -g -Wall -Wextra -Werror
CXXFLAGS := $(CFLAGS)
SOURCES := $(wildcard *.c model/model_pte.c)
VPATH := model

HIL_AGENT_BUILD := build
include hil-agent/hil_agent.mk

build/app.elf: $(patsubst %.c,build/%.o,$(notdir $(SOURCES))) $(HIL_AGENT_OBJECTS) an547.ld
	$(CXX) $(CFLAGS) -nostartfiles --specs=nosys.specs -T an547.ld -Wl,--gc-sections \
	  $(filter %.o,$^) $(HIL_AGENT_LIBRARIES) -o $@

build/%.o: %.c app.h $(wildcard model/model.h)
	@mkdir -p build
	$(CC) $(CFLAGS) $(HIL_AGENT_CFLAGS) -c $< -o $@
