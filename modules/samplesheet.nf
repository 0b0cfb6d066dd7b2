include { getEnvironmentFile ; getImageName } from './images'
include { listStagedPaths } from './staging'
include { buildStageCommand } from './utils'

process SAMPLESHEET {
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    path samplesheet, stageAs: 'input/*'
    val fragments
    val code_digest

    output:
    path 'datasets.json', emit: datasets

    script:
    buildStageCommand('samplesheet', [samplesheet: listStagedPaths(samplesheet)[0], fragments: fragments], task.cpus)

    stub:
    // PLAN needs the real output in a stub run too.
    buildStageCommand('samplesheet', [samplesheet: listStagedPaths(samplesheet)[0], fragments: fragments], task.cpus)
}
