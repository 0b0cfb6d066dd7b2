include { getEnvironmentFile ; getImageName } from './images'
include { listStagedPaths } from './staging'
include { buildStageCommand } from './utils'

process ANALYZE {
    tag "${dataset.replaceAll(/\W+/, '_')} ${requirements.name}"
    label 'large'
    conda { getEnvironmentFile(requirements.environment) }
    container { requirements.container ?: getImageName(requirements.name, requirements.environment, task.ext.platform) }
    ext requirements: { requirements }
    label 'method'

    input:
    tuple val(dataset), val(samples), path(files, stageAs: 'input?/*'), val(directory_listings), val(method), val(requirements), path(custom_method, stageAs: 'staged/*'), val(code_digest)
    val options

    output:
    path '{integrated/*,links/*,*.analysis.json}', emit: files

    script:
    buildStageCommand('analyze', [dataset: dataset, samples: samples, staged_paths: listStagedPaths(files), method: method, method_parameters: requirements.parameters, options: options, gpu: requirements.gpu ?: false], task.cpus)

    stub:
    """
    touch stub.analysis.json
    """
}
