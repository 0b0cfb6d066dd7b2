#!/usr/bin/env nextflow

include { FINGERPRINT } from './modules/fingerprint'
include { REGISTER_REPORTS } from './modules/register_reports'
include { REPORT } from './modules/report'
include { requireImage } from './modules/images'
include { readJson ; resolveProjectPath ; sortByName } from './modules/utils'
include { BENCHMARK } from './workflows/benchmark'
include { INTEGRATION } from './workflows/integration'
include { readOptions } from './workflows/parameters'
include { formatHelp } from './workflows/schema'
include { checkOutdir ; publishResults ; recoverOutdir } from './workflows/outdir'
include { DATASETS } from './workflows/datasets'

// A method that needs more than the core has an environment named after it.
def getEnvironmentName(method) {
    method ==~ /\w+/ && resolveProjectPath("containers/${method}.yml").exists() ? method : 'core'
}

workflow {
    if (params.help) {
        log.info(formatHelp())
    }
    else {
        def options = readOptions(params)
        recoverOutdir(options.outdir)
        checkOutdir(options.outdir, [])
        (['core'] + options.plan.options.methods.collect { name -> getEnvironmentName(name) }).unique().each { name -> requireImage(name, name, options.platform) }

        ch_fingerprints = FINGERPRINT(options.code_digest).digests.map { digests -> readJson(digests) }
        ch_datasets = DATASETS(options, ch_fingerprints)
        ch_files = options.is_integration ? INTEGRATION(options, ch_datasets, ch_fingerprints) : BENCHMARK(options, ch_datasets, ch_fingerprints)
        REPORT(ch_files.flatten().toList().map { files -> sortByName(files) }, options.report, options.code_digest)

        ch_reports = REPORT.out.results.map { results ->
            def summary = results.find { path -> path.name == 'summary.txt' }
            publishResults(options.outdir, summary.parent)
            log.info("\n${summary.text}Report: ${options.outdir.toUriString()}/report.html")
            results.findAll { path -> path.name in ['report.html', 'leaderboard.csv', 'scores.csv', 'runs.csv'] }
        }
        REGISTER_REPORTS(ch_reports)
        REPORT.out.failure_marker
            .combine(REGISTER_REPORTS.out.reports)
            .map { _files -> error("Every method failed. ${options.outdir.toUriString()}/runs.csv has the reason for each run.") }
    }
}
