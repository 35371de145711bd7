/* The part of Level Zero Sysman that we call. binding.cdef includes it. */

typedef struct {
    uint8_t id[16];
} zes_uuid_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    ze_device_properties_t core;
    uint32_t numSubdevices;
    char serialNumber[64], boardNumber[64], brandName[64], modelName[64], vendorName[64];
    char driverVersion[64];
} zes_device_properties_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    uint32_t processId;
    uint64_t memSize, sharedSize;
    uint32_t engines;
} zes_process_state_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    uint32_t health;
    uint64_t free, size;
} zes_mem_state_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    uint8_t onSubdevice;
    uint32_t subdeviceId;
    uint8_t canControl, isEnergyThresholdSupported;
    int32_t defaultLimit, minLimit, maxLimit;
} zes_power_properties_t;

typedef struct {
    uint64_t energy, timestamp;
} zes_power_energy_counter_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    uint32_t type;
    uint8_t onSubdevice;
    uint32_t subdeviceId;
    uint8_t canControl, isThrottleEventSupported;
    double min, max;
} zes_freq_properties_t;

typedef struct {
    uint32_t stype;
    void *pNext;
    double currentVoltage, request, tdp, efficient, actual;
    uint32_t throttleReasons;
} zes_freq_state_t;

typedef struct {
    uint64_t activeTime, timestamp;
} zes_engine_stats_t;

enum {
    ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES = 1,
    ZES_STRUCTURE_TYPE_FREQ_PROPERTIES = 9,
    ZES_STRUCTURE_TYPE_POWER_PROPERTIES = 0xd,
    ZES_STRUCTURE_TYPE_PROCESS_STATE = 0x16,
    ZES_STRUCTURE_TYPE_FREQ_STATE = 0x1b,
    ZES_STRUCTURE_TYPE_MEM_STATE = 0x1e,
    ZES_FREQ_DOMAIN_GPU = 0
};

int zesInit(uint32_t flags);
int zesDriverGet(uint32_t *count, void **drivers);
int zesDriverGetDeviceByUuidExp(void *driver, zes_uuid_t uuid, void **device, uint8_t *is_tile,
                                uint32_t *tile);
int zesDeviceGet(void *driver, uint32_t *count, void **devices);
int zesDeviceGetProperties(void *device, zes_device_properties_t *properties);
int zesDeviceProcessesGetState(void *device, uint32_t *count, zes_process_state_t *processes);
int zesDeviceEnumEngineGroups(void *device, uint32_t *count, void **engines);
int zesDeviceEnumFrequencyDomains(void *device, uint32_t *count, void **domains);
int zesDeviceEnumMemoryModules(void *device, uint32_t *count, void **modules);
int zesDeviceEnumPowerDomains(void *device, uint32_t *count, void **domains);
int zesDeviceEnumTemperatureSensors(void *device, uint32_t *count, void **sensors);
int zesEngineGetActivity(void *engine, zes_engine_stats_t *stats);
int zesFrequencyGetProperties(void *domain, zes_freq_properties_t *properties);
int zesFrequencyGetState(void *domain, zes_freq_state_t *state);
int zesMemoryGetState(void *module, zes_mem_state_t *state);
int zesPowerGetProperties(void *domain, zes_power_properties_t *properties);
int zesPowerGetEnergyCounter(void *domain, zes_power_energy_counter_t *counter);
int zesTemperatureGetState(void *sensor, double *celsius);
