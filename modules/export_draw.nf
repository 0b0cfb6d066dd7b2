include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process EXPORT_DRAW {
    tag "${name}"
    label 'sized'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(name), val(requirements), path('inputs')
    val code_digest

    output:
    tuple val(name), path("${name}"), emit: inputs

    script:
    buildStageCommand('export_draw', [name: name], task.cpus)

    stub:
    """
    mkdir ${name}
    """
}
