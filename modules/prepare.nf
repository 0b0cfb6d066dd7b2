include { getEnvironmentFile ; getImageName } from './images'
include { listStagedPaths } from './staging'
include { buildStageCommand } from './utils'

process PREPARE {
    tag "${dataset.replaceAll(/\W+/, '_')}"
    label 'large'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    tuple val(dataset), val(samples), path(files, stageAs: 'input?/*'), val(directory_listings)
    val options
    val code_digest

    output:
    tuple val(dataset), path('source'), emit: directory
    tuple val(dataset), path('summary.json'), emit: summary

    script:
    buildStageCommand('prepare', [dataset: dataset, samples: samples, staged_paths: listStagedPaths(files), options: options], task.cpus)

    stub:
    // PLAN needs the real output in a stub run too.
    buildStageCommand('prepare', [dataset: dataset, samples: samples, staged_paths: listStagedPaths(files), options: options], task.cpus)
}
