/*
 * corecatch-packer reads and writes bundles, reads the cores and records that come from other machines, and says what a
 * debug file is for. It is a reader like corecatch-reader, and a program of its own because libarchive would slow that
 * one's start.
 */
#pragma once

#include "sandbox/serve.h"

/* bundle.c */
job_function job_bundle_start, job_bundle_member, job_bundle_link, job_bundle_end;
/* unpack.c */
job_function job_is_core, job_is_bundle, job_decompress, job_record, job_brief_record, job_unpack;
/* binary.c */
job_function job_binary_facts;
