/* The settings of the tap's Level Zero tracer. cffi reads this file too. */

struct tap_level_zero_settings {
    struct tap_log_settings log;
    char libraries[12][4096]; /* opened in order up to an empty path; the last is libpti_view */
    struct tap_layout layouts[8];
    struct tap_query_settings queries;
    uint8_t keeps_variables; /* leave what PTI adds to the environment */
    uint8_t catches_code;
};
