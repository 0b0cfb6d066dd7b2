include { getEnvironmentFile ; getImageName } from './images'
include { buildArgumentsFileCommand ; buildStageCommand } from './utils'

process CLUSTER {
    tag "${group}"
    label 'sized'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(group), val(requirements), val(runs), path(results)
    val code_digest

    output:
    tuple val(group), path('*.clusters.json'), optional: true, emit: clusters
    path '*.{clusters,unclustered}.json', emit: records

    script:
    buildStageCommand('cluster', [runs: runs], task.cpus)

    stub:
    """
    ${buildArgumentsFileCommand([runs: runs])}
    for id in ${runs.collect { run -> run.id }.join(' ')}; do : > \$id.clusters.json; done
    """
}
